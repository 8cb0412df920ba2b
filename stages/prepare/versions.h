/* Which versions of which packages `setup` installed, as {"npm": {NAME: VERSION}, "pip": {...}, "cargo", "go"}. An
 * ecosystem with no packages is absent. A package that is installed in several versions has them between spaces.
 *
 * A sandbox says so, and may lie. Whatever does not look like a name and a version is left out, as is all past 5,000
 * packages.
 *
 * Each preset in config/ecosystems.json has a "name", and some of these keys:
 *   "manifests"            the files in the project's folder that take a pin
 *   "members"              the name of a manifest that each member of a workspace has
 *   "stages"               the words after a version's numbers, earliest first, with their other spellings between
 *                          spaces and "" for the release itself; without it, the order is that of semver.org
 *   "inputs", "folders"    patterns, between spaces, for the other files that an install reads, and where it writes
 *   "installed"            a script that prints "ECOSYSTEM NAME VERSION" for each package
 *   "releases", "warning"  scripts that ask the registry for a package's versions, and whether one is withdrawn
 *   "pin", "update"        scripts that edit the manifest, where darn does not do so itself; "pin" may do for both
 *   "options", "switches"  which arguments of its "tools" say where packages come from
 *   "out_of_step"          what its tools say when a lockfile does not match its manifest
 * For `darn init`:
 *   "setups"               [{"file", "run"?, "mentions"?}]: the first file that is there gives the usual `setup`
 *   "launchers"            {a command in `setup`: what must then come before the check} */
#pragma once

#include "stages/common/presets.h"
#include "stages/prepare/fork.h"

/* Costs a fork and one short command. NULL if the project has no `setup`, if that failed, or if nothing can be learnt.
 * The caller owns the result. Safe from threads. */
json_t *versions_installed(const Workspace *workspace);
/* The same for any sandbox that holds the workspace's project. */
json_t *versions_in(const Workspace *workspace, const char *sandbox);

/* What `setup`, and with 'by_checks' the checks too, install for another commit. *ret_versions, which the caller owns,
 * stays NULL if that is nothing, or if `setup` fails. */
int versions_at(const Workspace *workspace, const ObjectId *commit, bool by_checks, json_t **ret_versions, Error *err);

/* [{"ecosystem", "name", "from", "to"}] for the packages that both have in different versions. Either may be NULL. The
 * caller owns the array. */
json_t *versions_moved(const json_t *before, const json_t *after);

/* The same rows, without "from", for the packages that only 'after' has. */
json_t *versions_added(const json_t *before, const json_t *after);

/* As strcmp(), in the ecosystem's order. */
int version_compare(const char *ecosystem, const char *a, const char *b);
bool version_is_valid(const char *text);

/* The ecosystem whose tool says in this output that a lockfile does not match its manifest, or NULL. */
const char *ecosystem_out_of_step(const Buffer *log);
