/* The .git of a sandbox: its objects, refs, HEAD, configuration and index. */
#pragma once

#include "stages/prepare/fork.h"

typedef struct Move {
    const ObjectId *from, *to; /* 'from' is NULL for an empty sandbox. */
    bool was_default;          /* The sandbox's git is on the default branch, whichever ours is. */
    bool retag;
    Buffer changed; /* Each path ends in NUL. */
    bool listed;    /* Whether 'changed' is enough to mend the index. */
} Move;

/* Adds the files of .git to the upload that holds the commit's files. */
int transfer_git_upload(Fork *fork, const Move *move, SandboxUpload *upload, Error *err);

/* Mends the index, once the upload is finished. */
int transfer_git_index(Fork *fork, const Move *move, Error *err);

/* Renews origin's branches in a sandbox of the daemon's that is at the workspace's commit. Moves include this. */
int transfer_git_branches(Fork *fork, Error *err);
