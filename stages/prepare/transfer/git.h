/* The .git of a sandbox: its objects, refs, HEAD, configuration and index. */
#pragma once

#include "stages/common/scratch.h"
#include "stages/prepare/transfer/transfer.h"

/* Starts zeroed. A ".git" on the host, whose files are laid over that of a folder in the sandbox. */
typedef struct GitDraft {
    Scratch scratch;
    char *git_dir;
} GitDraft;

int git_draft_open(const Fork *fork, const char *folder, GitDraft *draft, Error *err);
int git_draft_upload(const GitDraft *draft, SandboxUpload *upload, Error *err);
void git_draft_release(GitDraft *draft);

typedef struct Move {
    const ObjectId *from, *to; /* 'from' is NULL for an empty sandbox. */
    bool was_default;          /* The sandbox's git is on the default branch, whichever ours is. */
    bool retag;
    Holdings *holdings; /* With no 'from', what a sandbox that is not empty has of the checkout. May be NULL. */
    Buffer changed;     /* Each path ends in NUL. */
    bool listed;        /* Whether 'changed' is enough to mend the index. */
} Move;

/* Adds the files of .git to the upload that holds the commit's files. */
int transfer_git_upload(Fork *fork, const Move *move, SandboxUpload *upload, Error *err);

/* Mends the index, once the upload is finished. */
int transfer_git_index(Fork *fork, const Move *move, Error *err);

/* Renews origin's branches in a sandbox of the daemon's that is at the workspace's commit. Moves include this. */
int transfer_git_branches(Fork *fork, Error *err);
