/* Tries and places the patches of a search among hunks or commits (culprit/cut.h). */
#pragma once

#include "stages/common/shrink.h"
#include "stages/prepare/fork.h"
#include "stages/verify/trial.h"

/* Everything is borrowed. */
typedef struct PatchShrink {
    const Workspace *workspace;
    const Failure *failure;
    Trials *trials;
    const char *name;    /* Whose trials these are, for the log. */
    const Strings *hint; /* Sorted files to try alone first; with NULL, those that the failure mentions. */
} PatchShrink;

/* How many checks to run at once so that none slows another much: at most 4. */
size_t checks_width(const Failure *failure);

/* Tries a patch on the workspace's commit. Returns 1 if it passes, and 0 if not or if it is empty. */
int patch_try(const PatchShrink *shrink, const Patch *patch, Error *err);

/* Makes the patch's change in a fork that is still at its workspace's commit. */
int patch_place(Fork *fork, const Patch *patch, Error *err);
