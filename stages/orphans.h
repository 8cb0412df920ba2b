/* Build output whose source is gone. Copied into a sandbox, it would stand in for that source and hide a break. */
#pragma once

#include "git/repo.h"

/* Appends, sorted, the names without folder and suffix of the source files that the commit's recent history removed,
 * unless it still has a source of that name. */
int orphans_find(Repo *repo, const ObjectId *commit, Strings *out_stems, Error *err);

/* Whether an ignored file should stay out: an object file, which a build makes again, or the output of such a source.
 */
bool orphans_cover(const Strings *stems, const char *path, mode_t mode);
