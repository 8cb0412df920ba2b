/* Questions about a whole commit or repository that read no file's content. */
#pragma once

#include "git/repo.h"

/* Appends the paths of the commit's symbolic links. */
int repo_links(Repo *repo, const ObjectId *commit, Strings *out_paths, Error *err);
/* Stores that list in the repository, so that repo_links() need not walk this commit again. */
int repo_links_store(Repo *repo, const ObjectId *commit, Error *err);

/* Whether any of the paths is a submodule of the commit. */
bool repo_names_submodule(Repo *repo, const ObjectId *commit, const Strings *paths);

/* Appends the paths that the latest 200 commits up to 'commit' removed or renamed. */
int repo_removals(Repo *repo, const ObjectId *commit, Strings *out_paths, Error *err);

/* A digest that changes whenever a tag is made, moved or removed. */
int repo_tags_digest(Repo *repo, ObjectId *ret_digest, Error *err);

/* A digest of any text. */
ObjectId text_digest(const char *text);
