/* Where a tree's symbolic links lead once a patch is applied. */
#pragma once

#include "git/patch.h"

/* Gives a link that the patch adds, or that it redirects through another, and that leads out of the tree, into ".git"
 * or installed packages, or in a circle; or NULL. The caller frees it. */
int links_find_escape(Repo *repo, const ObjectId *base, const Patch *patch, char **ret_path, Error *err);

/* Appends, in step, files of the patch and the other names that the base's links give them. */
int links_find_aliases(Repo *repo, const ObjectId *base, const Patch *patch, Strings *out_paths, Strings *out_aliases,
                       Error *err);
