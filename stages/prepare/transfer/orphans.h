/* Build output whose source is gone. Copied into a sandbox, it would stand in for that source and hide a break. */
#pragma once

#include "git/checkout/checkout.h"

/* Starts zeroed. Each string is a file's name without its suffixes, a slash and its path. Both are sorted. */
typedef struct Orphans {
    Strings gone, living;
} Orphans;

/* Finds the files that the index or recent commits of any branch had, and that 'commit', the snapshot, lacks. */
int orphans_find(Repo *repo, const ObjectId *commit, const Checkout *checkout, Orphans *ret_orphans, Error *err);
/* The same from lists of paths. */
void orphans_set(Orphans *orphans, const Strings *gone, const Strings *living);
void orphans_release(Orphans *orphans);

/* Whether an ignored file should stay out: an object file, which a build makes again, or output whose name and folders
 * fit a source that is gone better than any that is there. */
bool orphans_cover(const Orphans *orphans, const char *path, mode_t mode);
