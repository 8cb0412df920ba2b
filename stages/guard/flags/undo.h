/* Whether a patch takes back what a recent commit did. It reads history, and runs nothing. */
#pragma once

#include "git/patch.h"

typedef struct Undoing {
    CommitInfo commit;
    bool whole; /* Every hunk of the commit is undone. */
    /* The commit's work is lost: what it added goes, what it removed comes back, or all of its several hunks are
     * undone. Otherwise the patch only puts back single lines that the commit had altered, as any correction of a slip
     * would. */
    bool loses_work;
} Undoing;

/* True if a hunk of the patch, which applies to 'base', is the reverse of a hunk in one of the latest 50 commits,
 * white space aside. A first commit and uncommitted work do not count, and history that cannot be read undoes nothing.
 * 'ret_undoing' may be NULL; it gets the newest such commit that loses work, else the newest. */
bool patch_undoes_commit(Repo *repo, const ObjectId *base, const Patch *patch, Undoing *ret_undoing);
