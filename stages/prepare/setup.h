/* Runs a project's `setup` and initialises its services, and learns which of the project's files the result depends on.
 */
#pragma once

#include "stages/prepare/workspace.h"

/* Whether there is anything to do between the pristine sandbox and the base. */
bool setup_is_needed(const WorkspaceSpec *spec);

ForkCommand setup_command(const Project *project, const char *part);

/* Makes the workspace's base from its pristine sandbox. A `setup` that fails is an error, unless it says that a
 * lockfile is out of step: that sets 'setup_failed'. */
int setup_run(Workspace *workspace, Error *err);

/* Whether the workspace's `setup`, as far as can be told without running it, reads only manifests. */
bool setup_looks_like_install(const Workspace *workspace);

/* Whether the services' `init` or `seed` could turn out differently once these files have changed. Without `inputs`,
 * any file counts. */
bool services_read(const Project *project, const char *prefix, const Strings *paths);
