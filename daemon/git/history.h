/* Stretches of history, also of a shallow one, and what their commits did. */
#pragma once

#include "git/patch.h"

typedef struct HistoryCommit {
    CommitInfo info; /* Its 'parent' is "" where history ends, also if it was only cut off there. */
    ObjectId merged; /* The second parent, or "". */
    char author[128];
    bool uncommitted; /* It is darn's snapshot of a checkout. */
    bool cut;         /* It has a parent that a shallow history lacks. */
} HistoryCommit;

/* Starts zeroed. Newest first. */
typedef struct History {
    HistoryCommit *items;
    size_t count;
} History;

typedef enum HistoryWalk { HISTORY_FIRST_PARENTS, HISTORY_NO_MERGES } HistoryWalk;

/* Appends at most 'limit' commits from 'tip' back, without those that 'stop' contains. 'stop' may be NULL. */
int history_read(Repo *repo, const ObjectId *tip, const ObjectId *stop, HistoryWalk walk, size_t limit, History *out,
                 Error *err);
void history_release(History *history);

/* The newest commit that both contain; -ENOENT if there is none. */
int history_fork_point(Repo *repo, const ObjectId *a, const ObjectId *b, ObjectId *ret_commit, Error *err);

/* Like patch_between(), for commits that anyone made: it leaves submodules out, and is -EFBIG past 5,000 files or
 * 128 MiB. */
int history_patch(Repo *repo, const ObjectId *from, const ObjectId *to, Patch *ret_patch, Error *err);

/* What the commit did to one file of at most 8 MiB; nothing if it has no parent. 'out' must not have that path yet. */
int history_file_change(Repo *repo, const HistoryCommit *commit, const char *path, Patch *out, Error *err);
