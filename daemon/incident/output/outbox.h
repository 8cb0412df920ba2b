/* Keeps one comment on each pull or issue, and its commit status, in step with the newest incident there.
 *
 * The table `outbox` holds no messages, only what is known to be posted. Triggers mark a row as changed in the
 * transaction that changes its incident, so no change is lost and many changes make one edit. Before a `post` job
 * starts, its row is stored as if the job had failed. A kill therefore leaves a try that is due again, and the job
 * never creates a comment without looking for one first. */
#pragma once

#include "incident/core/engine.h"

/* Sets engine->outbox. What failed before is tried again soon, since the configuration may have been mended. */
int outbox_start(Engine *engine, Error *err);
/* Starts the jobs that are due, one per project at most. Call it outside a transaction, after anything has changed. */
void outbox_advance(Engine *engine);
/* Kills the jobs. */
void outbox_stop(Engine *engine);

/* {"url", "pending": bool, "error", "tries", "next_try"} of the incident's pull or issue, or NULL.
 * The caller owns it. */
json_t *outbox_view(const IncidentTxn *txn);
