/* Moving a remote's branch by compare-and-swap, and the commits for that. */
#pragma once

#include "git/repo.h"

typedef enum PushVerdict {
    PUSH_DONE,
    PUSH_MOVED,     /* The ref is not where it was expected. */
    PUSH_PROTECTED, /* The server guards that branch. */
    PUSH_DECLINED,  /* A hook or another rule of the server refused the commit. */
    PUSH_DENIED,    /* These credentials may not write there. */
} PushVerdict;

/* Sets the ref to 'commit' if it is at 'expected'. Either may be "", for a ref that does not exist. Returns a
 * PushVerdict, and says in 'err' why if that is a refusal. After an error THE PUSH MAY HAVE HAPPENED. */
int push_swap(Repo *repo, const char *url, const char *ref, const ObjectId *expected, const ObjectId *commit,
              Error *err);

/* Where the remote's ref is now, or "" if there is none. The mirror then has that commit. Unlike mirror_fetch() it
 * takes no tag and moves no tip, so the remote may be a stranger's. -EACCES if it is gone or closed to darn. */
int push_tip(Repo *repo, const char *url, const char *ref, ObjectId *ret_tip, Error *err);

/* Writes a commit with the tree and the parent of 'model'. The same arguments give the same commit. */
int push_reword(Repo *repo, const ObjectId *model, const char *message, uint64_t time_usec, ObjectId *ret_commit,
                Error *err);

/* Writes a commit on 'tip' that takes back what 'commit' did. *ret_commit is "" if 'tip' has nothing of that;
 * PATCH_CONFLICT if the same lines have been changed since. The same arguments give the same commit. */
int push_revert(Repo *repo, const ObjectId *commit, const ObjectId *tip, const char *message, uint64_t time_usec,
                ObjectId *ret_commit, Error *err);
