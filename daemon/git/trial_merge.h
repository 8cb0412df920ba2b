/* The merge of a pull into its base, as CI makes it to test it. */
#pragma once

#include "git/patch.h"

/* Commits it with 'head' as the first parent. The same two commits always give the same one, which is 'head' itself if
 * that contains 'base'. PATCH_CONFLICT if they do not merge cleanly. */
int trial_merge(Repo *repo, const ObjectId *head, const ObjectId *base, ObjectId *ret_commit, Error *err);
