/* What `darn fix` keeps in the state directory: winning patches, a record of each for `replay`, and transcripts. A
 * failure to read or write here loses only that. */
#pragma once

#include "git/patch.h"

/* Removes what is older than 30 days, and all but the newest 200 files of each kind. */
void history_prune(const char *state);

/* The "memory" (stages/common/repair_history.h) for a repair of the checkout at 'top'. The caller owns it. */
json_t *history_recall(const char *state, const char *top);

/* Records the winner of a repair's result. */
void history_record(const char *state, const char *top, const json_t *result, const Patch *winner);
