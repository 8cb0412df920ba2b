/* Which versions of which packages `setup` installed, as {"npm": {NAME: VERSION}, "pip": {...}, "cargo", "go"}. An
 * ecosystem with no packages is absent. A package that is installed in several versions has them between spaces.
 *
 * A sandbox says so, and may lie. Whatever does not look like a name and a version is left out, as is all past 5,000
 * packages. */
#pragma once

#include "stages/prepare/fork.h"

/* Costs a fork and one short command. NULL if the project has no `setup`, if that failed, or if nothing can be learnt.
 * The caller owns the result. Safe from threads. */
json_t *versions_installed(const Workspace *workspace);
/* The same for any sandbox that holds the workspace's project. */
json_t *versions_in(const Workspace *workspace, const char *sandbox);

/* [{"ecosystem", "name", "from", "to"}] for the packages that both have in different versions. Either may be NULL. The
 * caller owns the array. */
json_t *versions_moved(const json_t *before, const json_t *after);

/* The same rows, without "from", for the packages that only 'after' has. */
json_t *versions_added(const json_t *before, const json_t *after);

/* As strcmp(), with runs of digits read as numbers. */
int version_compare(const char *a, const char *b);
bool version_is_valid(const char *text);

/* config/fixers/dependency.json: an object of presets by ecosystem. Borrowed. */
const json_t *ecosystems(void);
/* The ecosystem whose tool says in this output that a lockfile does not match its manifest, or NULL. */
const char *ecosystem_out_of_step(const Buffer *log);
