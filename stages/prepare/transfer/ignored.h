#pragma once

#include "stages/prepare/fork.h"

/* Copies a checkout's empty folders and ignored files, without secrets, darn's state, orphaned output, caches that
 * could pass for fresh, and what would take the total past 4 GiB or 1,000,000 files. The project's "include" overrides
 * that. What stays out, and links that lead out, are recorded for left_out.h. */
int transfer_ignored(Fork *fork, const Checkout *checkout, Error *err);
