/* Removing releases. Only what the export and the build wrote is darn's to remove, so each release has an inventory in
 * the state directory. 'path' and links are those of stages/promote/release/releases.h. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Takes the inventory of a release that is built, and not yet live. */
int retire_record(const char *state, const char *path, const char *link, Error *err);

/* Appends the links of the releases that have an inventory. */
void retire_list(const char *state, const char *path, Strings *out_links);

/* Removes a release that was rolled back. One that was live, and in which someone has added or changed anything, stays
 * whole, which is -ENOTEMPTY. Safe to repeat. */
int retire_withdrawn(const char *state, const char *path, const char *link, bool was_live, Error *err);

/* Removes darn's files from its releases beyond the newest 'keep', but from none that 'spared' links to. Whatever else
 * is in one stays where it is. */
int retire_oldest(const char *state, const char *path, size_t keep, const Strings *spared, Error *err);

/* Whether retire_oldest() has been at this folder, which is then no release any more. */
bool retire_has_begun(const char *folder);
