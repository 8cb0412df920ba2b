/* Puts files into a sandbox.
 *
 * A commit's files get the current time, and ignored files keep their older one. So no build output from a checkout is
 * newer than any source, and tools that go by time rebuild it all. */
#pragma once

#include "stages/prepare/fork.h"

/* Moves the fork's files, HEAD and index from the commit 'from' (NULL if it is empty) to 'to'. */
int transfer_commit(Fork *fork, const ObjectId *from, const ObjectId *to, Error *err);

/* The same for a fork of a warm base, to the workspace's commit and branch. With 'retag' it also renews the tags. */
int transfer_from_warm(Fork *fork, const ObjectId *from, bool retag, Error *err);

/* What a sandbox has of a checkout. Zeroed, it has nothing. */
typedef struct Holdings {
    ObjectId head;   /* Its git has this commit's history. */
    Strings stale;   /* Sorted: the committed and untracked paths in which it may differ from the workspace's commit. */
    Strings ignored; /* Sorted: each ignored path, a line end, and a stamp of the file that it came from. */
    uint64_t born_usec; /* None of the commit's files is older. */
    /* Set by the transfer */
    size_t sent;
    bool has_modules;
} Holdings;

/* Brings the fork up to the workspace's checkout, and renews 'ignored'. */
int transfer_checkout(Fork *fork, bool with_ignored, Holdings *holdings, Error *err);
void holdings_release(Holdings *holdings);

/* Copies a checkout's empty folders and ignored files, without secrets, darn's state, orphaned output, caches that
 * could pass for fresh, and what would take the total past 4 GiB or 1,000,000 files. The project's "include" overrides
 * that. What stays out, and links that lead out, are recorded for left_out.h. With 'holdings' it sends only what
 * has changed. */
int transfer_ignored(Fork *fork, const Checkout *checkout, Holdings *holdings, Error *err);
