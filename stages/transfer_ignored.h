#pragma once

#include "stages/fork.h"

/* Copies a checkout's ignored files, without secrets, darn's state, orphaned output and caches that could pass for
 * fresh. A file or folder that would take the total past 4 GiB or 1,000,000 files is left out, with a note. */
int transfer_ignored(Fork *fork, const Checkout *checkout, Error *err);
