/* A commit's files, written out for deployment. */
#pragma once

#include "git/repo.h"

/* Creates the folder 'path', which must not exist, and fills it. No link in the commit is followed. A failure leaves
 * the part that was written. */
int export_commit(Repo *repo, const ObjectId *commit, const char *path, Error *err);
