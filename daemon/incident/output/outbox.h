/* Keeps one comment on each pull or issue, and its commit status, in step with the newest incident there.
 * store/records/outbox.h explains how that survives a crash. */
#pragma once

#include "incident/core/engine.h"
#include "store/records/outbox.h"

/* Starts the jobs that are due, one per project at most. Call it in every round, outside a transaction. */
void outbox_advance(Engine *engine);
/* Kills the jobs. */
void outbox_stop(Engine *engine);

/* What darn has to say on a pull or an issue. Call these inside a transaction. */

/* The stage that an approval would now be for, or NULL. */
const json_t *comment_waiting_stage(const IncidentTxn *txn);
/* Names what an approval would now be for: the incident, the stage and the patch. NULL if nothing; else the caller
 * frees it. */
char *comment_offer(const IncidentTxn *txn);

/* Whether comments have a say over the stage with these options. */
bool comment_governs(const Project *project, const json_t *stage);
/* Whether the incident has entered a stage over which they have none; with 'live', and is still in it. */
bool comment_is_outranked(const IncidentTxn *txn, bool live);
