/* Guesses at which files and commits have to do with a failure or a patch. They run nothing. */
#pragma once

#include "git/history.h"
#include "stages/verify/reproduce.h"

typedef enum Mention {
    MENTION_NONE,
    MENTION_STEM, /* Its name without the suffix, as a word: "cart" in "test_cart.py" for "src/cart.py". */
    MENTION_NAME,
} Mention;

/* How the failure's excerpt speaks of the file. */
Mention failure_mentions(const Failure *failure, const char *path);

/* Whether the commit made part of the patch's change: it added or removed one of the same lines in the same file, or
 * changed a file that the patch takes whole. */
bool commit_shares_change(Repo *repo, const HistoryCommit *commit, const Patch *patch);
