/* What a project needs of the network, and what its sandboxes need to use this host's.
 *
 * In config/network/needs.json, a preset is needed if the project has a file that matches its "manifests" and has the
 * text under "holding", if any; or if its "words" match a set-up, one of the "ci_files" or a script that those name.
 * "dated" says that --as-of covers it. */
#pragma once

#include "stages/prepare/policy.h"

/* Appends, sorted, the presets that a commit's manifests and CI files need. 'prefix' is the project's folder. */
void network_needs(Repo *repo, const ObjectId *commit, const char *prefix, Strings *out_presets);

/* For `darn fix`, unless the project is offline: allows the public registries of images and of the packages that it
 * needs, and says so. Its CI files count only if it uses their jobs. */
void network_imply(Project **project, Repo *repo, const ObjectId *commit, const char *prefix);

/* Whether it may reach a registry that `as_of` covers. */
bool network_has_dates(const Project *project);
/* The 'changes' that give a project the packages of that moment. */
json_t *as_of_change(uint64_t time_usec);
/* The moment whose packages it has. */
uint64_t as_of_usec(const Project *project);

/* Whether tools get the caller's downloads, to which they cannot add. */
bool network_lends_caches(const Project *project);

/* Gives a policy whose project has a network the host's authorities and mirrors, under the variables that it has. */
int network_policy_extend(const Project *project, Policy *policy, Error *err);

/* GatewaySpec's 'registries', which the caller owns. Credentials are among them only if 'trusted'. */
json_t *network_registries(const Project *project, bool trusted);
