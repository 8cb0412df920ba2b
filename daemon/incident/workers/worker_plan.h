/* When an incident's race goes to a worker, and when darn gives up on that. It only writes rows:
 * incident/workers/nomad_sync.h explains them, and tells Nomad. Call all of these inside a transaction. */
#pragma once

#include "incident/core/engine.h"

/* Whether the incident's races run on workers. */
bool worker_plan_applies(const IncidentTxn *txn);

/* For a queued incident that no brake holds. True once a worker waits for its race; until then the reason says why. */
bool worker_plan_offer(IncidentTxn *txn);
/* Gives that worker the race that the turn asked for. */
void worker_plan_begin(IncidentTxn *txn);
/* Takes back a queued incident's offer, if it has one. */
void worker_plan_withdraw(IncidentTxn *txn, const char *reason);

/* The turn of a `repairing` incident; 'done' gets the end of its race. False if that race was not a worker's. */
bool worker_plan_follow(IncidentTxn *txn, void (*done)(IncidentTxn *txn, const JobEnd *end));

/* {"node", "job", "trouble"}, each of which may be null, for the latest race; NULL unless that went to a worker. */
json_t *worker_plan_view(const IncidentTxn *txn);
