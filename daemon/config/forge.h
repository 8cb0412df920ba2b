/* A PROJECT's "forge", as loaded; absent unless it was written:
 *   {"type": "github" | "gitlab" | "gitea" | "forgejo", "url" (of the web pages), "api_url" (neither has a final
 *    slash), "repo" ("owner/name"), "token_file" or "app_id" and "app_key_file", "ca_file"?, "poll"?: usec,
 *    "status": bool (set a commit status; by default not on GitLab, where it joins the project's own pipeline),
 *    "label" (which asks darn to work on an issue or on a fork's pull),
 *    "comment_stages"?: [the stages, besides push and pr, that comments may approve and undo]} */
#pragma once

#include "config/loader.h"

/* The project's "remote" and "hooks" are loaded already. */
int forge_load(const Loader *loader, const Node *map, json_t *project);

/* {"type", "url", "repo"} as a remote suggests them, or NULL. 'hint' is the type if the host does not tell; it may be
 * NULL. The caller owns the result. */
json_t *forge_guess(const char *remote, const char *hint);
