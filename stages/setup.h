/* Runs a project's `setup`, and learns which of the project's files its result depends on. */
#pragma once

#include "stages/workspace.h"

/* Makes the workspace's base from its pristine sandbox. A `setup` that fails is an error, unless it says that a
 * lockfile is out of step: that sets 'setup_failed'. */
int setup_run(Workspace *workspace, Error *err);

/* Whether the workspace's `setup`, as far as can be told without running it, reads only manifests. */
bool setup_looks_like_install(const Workspace *workspace);
