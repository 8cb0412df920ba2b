/* Which promotion stages an incident has, and which comes next. */
#pragma once

#include "incident/core/engine.h"

/* The options of each, in order; the caller owns the array. A fork's pull has only `push`: `pr` would bring its code
 * into a branch of ours. Any other ref that is neither a branch nor a watched checkout has none. */
json_t *pipeline_stages(const IncidentTxn *txn);

/* Whether the candidate, as it is now, has passed the stage. */
bool pipeline_passed(const IncidentTxn *txn, const json_t *stage, const json_t *candidate);

/* The first stage that it has not passed, borrowed from the configuration; NULL if there is none. */
const json_t *pipeline_next(const IncidentTxn *txn, const json_t *candidate);
