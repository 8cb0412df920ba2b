/* A person's folder, read with the git program so that every repository format works. Nothing here writes to the
 * folder or its index, or runs its hooks, filters or file monitor. */
#pragma once

#include "git/repo.h"

typedef struct Checkout {
    char *top;        /* The real path of the work tree's top; of the folder itself if git does not manage it. */
    char *prefix;     /* The folder that was asked for, relative to 'top'; "" if it is the top. */
    bool managed;     /* It is in a git work tree, and not in an ignored part of one. */
    char *branch;     /* A full ref; NULL when detached or not managed. */
    const char *busy; /* "rebase", "merge", "cherry-pick", "revert", "bisect" or "am" under way; else NULL. */
} Checkout;

int checkout_open(const char *directory, Checkout *ret_checkout, Error *err);
void checkout_release(Checkout *checkout);

/* Whether the checkout's HEAD contains the commit. */
bool checkout_contains(const Checkout *checkout, const ObjectId *commit);

/* The commit that a branch named by 'revision' is at, such as "@{upstream}" as last fetched. False if there is none. */
bool checkout_resolve(const Checkout *checkout, const char *revision, ObjectId *ret_commit);

/* The name of what is most likely its default branch, or NULL. */
const char *checkout_default_branch(const Checkout *checkout, ObjectId *ret_tip);

typedef enum CheckoutHistory {
    CHECKOUT_BORROW, /* Read the checkout's objects in place: only for a scratch repository. */
    CHECKOUT_COPY,   /* Copy what the repository lacks, so that the commit outlives the checkout. */
} CheckoutHistory;

/* Commits the folder as it stands into 'repo': every tracked or untracked file that is not ignored, as raw bytes, with
 * the files of submodules and nested repositories as ordinary files. The parent is HEAD where its history can be read;
 * if nothing differs from HEAD, and nothing would be converted (content.h), the result is HEAD itself. The same files
 * on the same HEAD give the same id. */
int checkout_snapshot(const Checkout *checkout, Repo *repo, CheckoutHistory history, CommitInfo *ret_commit,
                      Error *err);

/* Appends what the snapshot leaves out as ignored, relative to the top. A wholly ignored folder is one entry that
 * ends in '/'. */
int checkout_ignored(const Checkout *checkout, Strings *out_paths, Error *err);
