/* What each coding agent may do. The operator's file gains "profiles": {NAME: PROFILE}.
 * PROFILE: {"name", "access": "read" or "write", "projects": [names], "folders": [paths], "users": [names],
 *   "bound": [names], "sandboxes", "ttl"?: usec, "daily": {"cpu"?: usec, "submissions"},
 *   and a PROJECT's "network", "routes", "limits" and "runtime"} */
#pragma once

#include "config/loader.h"

/* The projects are loaded already. */
int profiles_load(const Loader *loader, const Node *map, json_t *config);

/* NULL if there is none. */
const json_t *profile_named(const json_t *config, const char *name);
/* The one that all calls of this local user are made as, or NULL. */
const json_t *profile_bound_to(const json_t *config, const char *user);

/* What is left of 'roles' to someone who acts as the profile. The caller owns it. */
json_t *profile_narrow_roles(const json_t *profile, const json_t *roles);
