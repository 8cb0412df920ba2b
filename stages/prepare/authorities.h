/* The certificate authorities that a sandbox trusts.
 *
 * The host's are in the first of the "system" files of config/network/authorities.json, and in the files that its
 * "variables" name. A sandbox gets them in the same variables. Under "overrides" is a variable that would defeat
 * another, and its tool's option too. So it is set only if the host sets it or there is more than the system's file,
 * and never where the project sets that other. */
#pragma once

#include "stages/prepare/policy.h"

/* Appends the files that hold the host's. */
void authorities_of_host(Strings *out_paths);

/* The folder of the gateway's own, which this makes if need be. The caller frees it. */
int authorities_own_folder(char **ret_folder, Error *err);

/* Keeps a file of the host from the policy's sandboxes, even where its folder is exposed. */
void policy_hide(Policy *policy, const char *path);

/* Shows the host's to a policy's sandboxes, under the variables that it has. With 'own' it adds the gateway's, which is
 * also alone in the file $DARN_AUTHORITY. */
int authorities_lend(Policy *policy, bool own, Error *err);
