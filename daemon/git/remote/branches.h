/* The remote's branches, which a mirror keeps below BRANCHES_PREFIX, as a clone has them. */
#pragma once

#include "base/json.h"
#include "git/repo.h"

#define BRANCHES_PREFIX "refs/darn/branches/"
/* In a ".git", a bare repository that stands in for the remote, so that `git fetch` needs no network or credential. */
#define BRANCHES_ORIGIN "origin"

/* Adds {NAME: id} for each branch. Names have no "refs/heads/". */
int branches_read(Repo *repo, json_t *branches, Error *err);

typedef struct BranchesExport {
    const ObjectId *have; /* A commit whose history the ".git" has. */
    const char *current;  /* The full ref that its HEAD is on, which is left alone; may be NULL. */
    const char *usual;    /* The default branch, as a full ref. */
    const char *listing;  /* What its BRANCHES_ORIGIN/packed-refs holds, or "". */
} BranchesExport;

/* Writes into the existing folder 'git_dir' what must be laid over a ".git" for it to have origin's branches as they
 * are now, and the default one as a local branch too. Appends the files that must first be removed from it. */
int branches_export(Repo *repo, const BranchesExport *export, const char *git_dir, Strings *out_removed, Error *err);

/* Adds the branches as local ones to the ".git" that repo_export_git() wrote for the commit 'have' on 'current'. */
int branches_share(Repo *repo, const ObjectId *have, const char *current, const char *git_dir, Error *err);
