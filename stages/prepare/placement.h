/* Where a patch stands in a sandbox's git: in the files, in the index or in HEAD.
 *
 * With nothing uncommitted, a patch is committed, as CI will see it. That would empty the diff of a check that looks
 * only at changed files, so beside uncommitted work HEAD stays, and the patch is staged, except in files that have
 * unstaged changes or are untracked. It is also only staged where any new commit makes the check pass. */
#pragma once

#include <pthread.h>

#include "stages/prepare/fork.h"

/* Where a sandbox's git notes the commands that a check gives it. */
#define GIT_TRACE_FILE ".git/darn-trace"

/* In .git: the index of a sandbox that had the checkout's files before, for placement_begin(). */
#define KEPT_INDEX_NAME "darn-kept-index"

/* The control: a run with no patch and everything committed, which shows what committing does by itself. */
typedef struct ControlRun {
    bool done, passed;
    char fingerprint[17];
    Strings written; /* Sorted: what the check generates. */
} ControlRun;

/* Shared by a workspace and those that are derived from it. */
typedef struct GitState {
    ObjectId snapshot; /* The workspace's own commit. */
    ObjectId head;     /* The commit beneath its uncommitted work; "" if darn's repository has none. */
    bool managed;      /* It is of a checkout that git manages. */
    bool current;      /* That checkout is still on 'head', so its index belongs with the snapshot. */
    bool uncommitted;
    bool commit_passes;   /* The check fails, and passes after an empty commit. Set before threads share this. */
    pthread_mutex_t lock; /* Of 'control'. */
    ControlRun control;
} GitState;

/* Free it also after a failure. */
int git_state_read(const WorkspaceSpec *spec, GitState **ret_state, Error *err);
void git_state_free(GitState *state);

/* Whether the commit is the snapshot or a patch on it, and the sandbox's own git places it, in place of an export. */
bool placement_is_local(const Fork *fork, const ObjectId *commit);

/* Whether the commit is a patch on the snapshot, and not the snapshot itself or another part of history. */
bool placement_is_patch(const Workspace *workspace, const ObjectId *commit);

/* Runs one of darn's own scripts for the index, in the repository's top. 'input' may be NULL. */
int git_script_run(Fork *fork, const char *script, const char *argument, const Buffer *input, Error *err);

/* For a new sandbox with a checkout's git: refreshes the index, and records which files have unstaged work. */
int placement_begin(Fork *fork, Error *err);
/* Places the changes to these files as described above. */
int placement_update(Fork *fork, const Strings *changed, Error *err);

/* The other ways to place a patch, by which stages/verify/verify.c finds out what a check objects to. */
typedef enum Placement {
    PLACED_AS_USUAL,
    PLACED_UNCOMMITTED,      /* A patch that was committed is only staged. */
    PLACED_OUTPUT_COMMITTED, /* Only the control's 'written' files are committed. */
    PLACED_ALL_STAGED,       /* The same, and the rest is staged. */
    PLACED_ALL_COMMITTED,
    /* All is committed but a change to one empty file of darn's own, to which only a demand for no changes objects. */
    PLACED_WITH_STAGED_PROBE,
    PLACED_WITH_UNSTAGED_PROBE,
} Placement;

/* What the trace shows that git was asked for. */
typedef struct GitUse {
    bool compares; /* Uncommitted changes. */
    bool exports;  /* Files as they are committed. */
} GitUse;

GitUse placement_use(Fork *fork);

/* Goes on from the usual placement to another. */
int placement_change(Fork *fork, Placement placement, Error *err);
