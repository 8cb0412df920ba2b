/* A project's `services`, as far as a repair has to know them. darn-sandboxd runs them. */
#pragma once

#include "base/json.h"
#include "config/project.h"

/* As a policy's "services", working in the project's folder 'prefix'; NULL if there are none. The caller owns them. */
json_t *services_policy(const Project *project, const char *prefix);

/* Whether any has an `init` or a `seed`, whose result belongs to the base as that of `setup` does. */
bool services_initialise(const Project *project);
/* Whether that result could differ once these files have changed. Without `inputs`, any file counts. */
bool services_read(const Project *project, const char *prefix, const Strings *paths);
