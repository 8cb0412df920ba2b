/* What the real CI says of a commit that darn pushed, compared with what it said before. */
#pragma once

#include "stages/promote/push/publish.h"

/* The CI that the fix is to improve on, as the record's "before"; empty if the forge will not tell. The caller owns
 * it. 'pull' may be NULL. */
int ci_watch_baseline(const Publication *publication, const json_t *pull, json_t **ret_before, Error *err);

/* A StageType's `check`. It looks once, and gives STAGE_PENDING while there is more to hear. */
int ci_watch_check(const StageRun *run, StageResult *result, Error *err);
