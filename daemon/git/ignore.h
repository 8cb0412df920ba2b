/* A commit's ignore rules, applied to paths that it does not have. */
#pragma once

#include "git/repo.h"

/* Removes from 'paths' (files, in any order, possibly very many) those that the commit does not track and that its
 * .gitignore files ignore, exactly as git decides. With 'checkout_top', that checkout's info/exclude and its owner's
 * global excludes count too. */
int ignore_filter(Repo *repo, const ObjectId *commit, const char *checkout_top, Strings *paths, Error *err);
