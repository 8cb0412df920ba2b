/* One toolchain, from the version that a job asks for to a folder in the cache. */
#pragma once

#include "config/project.h"

/* Where sandboxes see the cache. */
#define TOOLS_INSIDE "/var/lib/darn-tools"

/* Installs it unless it is there, and gives the name of its folder, which the caller frees. 'tool' is a key of
 * config/ci/tools.yml. The project gives 'offline' and 'as_of'. */
int tool_get(const Project *project, const char *tool, const char *asked, char **ret_name, Error *err);

/* A version as workflows and manifests write it, in conda's syntax. NULL if it is none. The caller frees it. */
char *version_spec(const char *asked);
