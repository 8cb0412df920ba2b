/* A folder that holds `releases/` and the link `current`. Links are their text; "" is no link. */
#pragma once

#include "base/buffer.h"
#include "git/repo.h"

#define RELEASES_MOVED (-ESTALE)

/* The link for a step's release, which marks the folder as darn's. The caller frees it. */
char *releases_link_for(int64_t step, const ObjectId *commit);

/* Fails if `current` is there and is no link. The caller frees *ret_link. */
int releases_current(const char *path, char **ret_link, Error *err);

/* Changes `current` from one link to another, atomically and durably. RELEASES_MOVED, changing nothing, if it is not
 * 'from'. */
int releases_swap(const char *path, const char *from, const char *to, Error *err);

/* Whether a file was added or changed in the release's folder after 'since_usec'. */
bool releases_edited(const char *path, const char *link, uint64_t since_usec);

/* Removes a release's folder, and what an interrupted swap left. */
int releases_remove(const char *path, const char *link, Error *err);

/* Removes darn's own releases beyond the newest 'keep', but never one that 'spared' links to. */
int releases_prune(const char *path, size_t keep, const Strings *spared, Error *err);
