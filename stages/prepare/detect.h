/* The usual check of a project, from its files. */
#pragma once

#include "git/repo.h"
#include "stages/common/runners.h"

/* Looks in the folder 'prefix' of the commit. NULL if nothing is recognised. */
const Detection *detect_check(Repo *repo, const ObjectId *commit, const char *prefix);

/* Appends the text of a file in that folder. False if it is missing, no regular file, or larger than 1 MiB. */
bool detect_read(Repo *repo, const ObjectId *commit, const char *prefix, const char *name, Buffer *out);
