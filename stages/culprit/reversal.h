/* The least that must be undone, on the failing commit, for the checks to pass. */
#pragma once

#include "git/history.h"
#include "stages/culprit/cut.h"

/* Starts zeroed. */
typedef struct Reversal {
    HistoryCommit commit;
    bool passes;
    Patch patch;        /* Empty unless it passes. */
    Patch guilty;       /* Its opposite; or, unless it passes, all that the commit did. */
    Strings submodules; /* Those that the commit moved, which no patch can undo. */
    char note[512];     /* Why it does not pass, or what it undoes besides the commit; or "". */
} Reversal;

/* Replaces the reversal with that of this commit alone. Whatever goes wrong is its note. */
void reversal_of_commit(const PatchShrink *shrink, Repo *repo, const HistoryCommit *commit, Reversal *reversal);

/* For one that does not pass, as when later commits changed the same lines: looks among all that changed since 'green'.
 * If the hunks that it finds are not the commit's, it names the commit that made them. */
void reversal_widen(const PatchShrink *shrink, Repo *repo, const ObjectId *green, Reversal *reversal);

void reversal_release(Reversal *reversal);

/* Whether the commit made part of the patch's change: it added or removed one of the same lines in the same file, or
 * changed a file that the patch takes whole. */
bool commit_shares_change(Repo *repo, const HistoryCommit *commit, const Patch *patch);
