/* An incident's first half: from the queue through the repair job to its candidates. */
#pragma once

#include "incident/core/engine.h"

/* For an incident that is queued, or `repairing` with no job here: its race is a worker's, or was interrupted. */
void race_plan(IncidentTxn *txn);

/* Puts an ended incident back in the queue, as if it were new. What it could not undo is no longer darn's to undo. */
void race_restart(Db *db, Incident *incident);

/* Makes a candidate that passed the incident's fix, and starts its pipeline. */
void race_adopt(IncidentTxn *txn, const json_t *best);
