/* The scheduler moves incidents along.
 *
 * It keeps nothing in memory that matters. Whenever anything happens it makes a round of the open incidents that have
 * no job. For each, one transaction reads the incident, decides what comes next and stores that intent, and only after
 * the commit does the job start. Another transaction stores the job's result. So a crash, a lost job and a failed write
 * all leave the same thing behind, an intent with no job, and the next round deals with it. Start-up needs no other
 * code. */
#pragma once

#include "incident/core/engine.h"

/* Makes the Engine, and starts its background parts. Keeps a reference to the configuration, and borrows the rest. */
int scheduler_start(sd_event *event, Db *db, json_t *config, const char *state, EngineHandlers handlers,
                    Engine **ret_engine, Error *err);
/* Goes on under another configuration. Jobs under way finish under the old one. */
int scheduler_reload(Engine *engine, json_t *config, Error *err);
/* Kills the jobs, undoes any stage that was under way, then ends the event loop. */
void scheduler_stop(Engine *engine);
void scheduler_free(Engine *engine);
DEFINE_RELEASE(scheduler_release, Engine, scheduler_free)

/* Decides what comes next for an incident that has no job. It starts none, but may leave one in txn->spec. */
void scheduler_plan(IncidentTxn *txn);
