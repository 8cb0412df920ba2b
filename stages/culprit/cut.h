/* Cuts a change down to the parts that the checks need, in at most 40 runs that start within ten minutes. */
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
    bool quickly;        /* Quick runs will do, as the caller proves the result. */
} PatchShrink;

typedef enum Mention {
    MENTION_NONE,
    MENTION_STEM, /* Its name without the suffix, as a word: "cart" in "test_cart.py" for "src/cart.py". */
    MENTION_NAME,
} Mention;

/* How the failure's excerpt speaks of the file. */
Mention failure_mentions(const Failure *failure, const char *path);

/* How many checks to run at once so that none slows another much: at most 4. */
size_t checks_width(const Failure *failure);

/* Tries a patch on the workspace's commit. Returns 1 if it passes, and 0 if not or if it is empty. The second
 * never goes by a quick run. */
int patch_try(const PatchShrink *shrink, const Patch *patch, Error *err);
int patch_prove(const PatchShrink *shrink, const Patch *patch, Error *err);

/* Makes the patch's change in a fork that is still at its workspace's commit. */
int patch_place(Fork *fork, const Patch *patch, Error *err);

/* shrink_run() within those limits, for parts of any kind. */
int parts_cut(const PatchShrink *shrink, Shrink search, bool *keep, Shrunk *ret_shrunk, Error *err);

/* Replaces a patch that passes with a subset of its hunks that passes. A lockfile stays whole, and with its manifests'
 * requirements. What no check needs may still be needed, so the result is never an unflagged fix. */
int patch_cut(const PatchShrink *shrink, Patch *patch, Shrunk *ret_shrunk, Error *err);
