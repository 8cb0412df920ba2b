/* What a profile means for sandboxes. Every 'profile' is darnd's document of one, or NULL for the caller as they are.
 *
 * A profile's sandbox NAME is PROFILE.NAME to the service, so that agents' names never clash, and has the label
 * "profile", which is what proves whose it is. */
#pragma once

#include "cli/command.h"
#include "sandbox/client.h"

/* The profile of that name; with NULL, the one that the caller is bound to, which fails while darnd is down. The caller
 * owns *ret_profile, which stays NULL if there is none. */
int profile_fetch(const Invocation *invocation, const char *name, json_t **ret_profile, Error *err);

/* The service's name for the agent's. -EINVAL if it can name no sandbox. */
int profile_full_name(const json_t *profile, const char *name, SandboxName *ret_name, Error *err);
/* The agent's name for a sandbox as sandbox_describe() gives it, or NULL if it is not the agent's. */
const char *profile_own_name(const json_t *profile, const json_t *sandbox);
/* sandbox_document(), under the agent's name and with its "origin". The caller owns it. */
json_t *profile_sandbox_document(const json_t *profile, const json_t *sandbox);

/* Whether it holds an incident's commit that is not known to be on a branch of the remote. Forks inherit that. */
bool profile_withholds_routes(const json_t *sandbox);

/* Fills in a new sandbox's policy from the arguments "allow", "memory", "disk", "pids", "cpus" and "ttl". What they
 * leave open is the profile's, unless 'parent', a policy or NULL, is narrower. -EPERM if they ask for more. */
int profile_policy(const json_t *profile, const json_t *arguments, const json_t *parent, json_t *out, Error *err);

/* -EPERM unless the profile allows all of these hosts. */
int profile_network_check(const json_t *profile, const json_t *network, Error *err);
/* -EPERM unless the folder is one of the profile's, or below one. */
int profile_folder_check(const json_t *profile, const char *folder, Error *err);
