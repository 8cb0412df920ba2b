/* What `darn fix` keeps in the state directory: winning patches, a record of each for `replay`, and transcripts. A
 * failure to read or write here loses only that. */
#pragma once

#include "stages/guard/candidate.h"

/* Removes what is older than 30 days, and all but the newest 200 files of each kind. */
void history_prune(const char *state);

/* The members of a RepairHistory for the checkout at 'top'. The caller owns each. */
json_t *history_replays(const char *state, const char *top);
char *history_transcripts(const char *state);

/* Records a repair's winner for `replay`. */
void history_record(const char *state, const char *top, const char *fingerprint, const Candidate *winner);
