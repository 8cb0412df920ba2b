/* What commits need beyond their own blobs, for a worker or a shell, which have no credential and no key. It is one
 * commit, so it travels like any other: its parents are the submodules' commits, and its files are what filters gave.
 */
#pragma once

#include "git/content/content.h"

/* Gathers all that 'commit' needs, and what can be had for up to 256 commits and 256 MiB before it, back to 'oldest',
 * which may be NULL. *ret_supplement is "" if 'commit' needs nothing. */
int supplement_write(Repo *repo, const ContentSource *source, const ObjectId *commit, const ObjectId *oldest,
                     ObjectId *ret_supplement, Error *err);

/* Makes it the ref SUPPLEMENT_REF of the existing 'git_dir', an absolute path. */
#define SUPPLEMENT_REF "refs/darn/supplement"
int supplement_export(Repo *repo, const ObjectId *supplement, const char *git_dir, Error *err);
