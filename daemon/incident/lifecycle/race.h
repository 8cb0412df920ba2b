/* An incident's first half: from the queue through the repair job to its candidates. */
#pragma once

#include "incident/core/engine.h"

/* For an incident that is queued, or `repairing` with no job here: its race is a worker's, or was interrupted. */
void race_plan(IncidentTxn *txn);
