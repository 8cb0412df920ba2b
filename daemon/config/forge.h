/* Loads a project's `forge:`, and completes it from the remote. config/project.h has the result, ForgeOptions. */
#pragma once

#include "config/loader.h"

/* What the loader knows of a type of forge. */
struct ForgeKind {
    const char *name;
    const char *public_url; /* Its best-known server, which needs no 'type'. */
    const char *api_path;   /* Below a server's address. */
    /* If set, that server and the hosts that end with this have their API at api.HOST instead. */
    const char *hosted_suffix;
    bool nested_groups; /* A repository's name may have more than two parts. */
    bool has_apps;
    bool status_joins_ci; /* A commit status would join the project's own pipeline, so by default none is set. */
};

/* The project's "remote" and "hooks" are loaded already. */
int forge_load(const Loader *loader, const Node *map, json_t *project);

/* {"type", "url", "repo"} as a remote suggests them, or NULL. 'hint' is the type if the host does not tell; it may be
 * NULL. The caller owns the result. */
json_t *forge_guess(ForgeKindAt kind_at, const char *remote, const char *hint);
