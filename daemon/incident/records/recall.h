/* What earlier repairs taught, as stages/common/repair_history.h gives it to later ones. Call these inside a
 * transaction. */
#pragma once

#include "incident/core/engine.h"
#include "stages/race/repair_result.h"
#include "store/records/recall.h"

/* The "memory" of the incident's repair. The caller owns it. */
json_t *recall_memory(const IncidentTxn *txn);

/* Stores what a race found out about the failure, or that there was none. */
void recall_learn(IncidentTxn *txn, const RepairResult *result);

/* Sets "baseline" in the spec of the transaction's job: the failures that did not block the race. */
void recall_known_failures(IncidentTxn *txn);
/* What the forge has said of the jobs, as stages/ci/ci.h has it. The caller owns it. */
json_t *recall_job_choice(const Incident *incident);
