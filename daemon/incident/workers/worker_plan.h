/* When an incident's race goes to a worker, which jobs darnd runs for it, and when darn gives up on it. This only
 * writes the rows of store/workers/assignments.h; incident/workers/nomad_sync.h tells Nomad. Call all but
 * worker_plan_sweep() inside a transaction. */
#pragma once

#include "incident/core/engine.h"

/* Whether the incident's races run on workers. */
bool worker_plan_applies(const IncidentTxn *txn);

/* For a queued incident that no brake holds. True once a worker waits for its race; until then the reason says why. */
bool worker_plan_offer(IncidentTxn *txn);
/* Gives that worker the `race` job that the transaction asked for, which then starts no job here. */
void worker_plan_begin(IncidentTxn *txn);
/* Takes back a queued incident's offer, if it has one. */
void worker_plan_withdraw(IncidentTxn *txn, const char *reason);

/* For a `repairing` incident: starts the job that its assignment needs. 'done' gets the end of the race, as from a
 * `race` job. False if that race is not a worker's. */
bool worker_plan_follow(IncidentTxn *txn, JobDone done);

/* Removes the files of closed assignments and of fenced attempts. */
void worker_plan_sweep(const Engine *engine);
