/* Pauses, active hours and daily caps. Each check gives the reason to wait, which the caller frees, or NULL; if time
 * alone will end the wait, it asks for another turn then. */
#pragma once

#include "incident/core/engine.h"

char *brakes_paused(const IncidentTxn *txn);
/* Before an incident's first repair. One that a person asked for waits only for a pause. */
char *brakes_on_repair(IncidentTxn *txn);
/* Before any stage, and before one that nobody approved. */
char *brakes_on_stage(IncidentTxn *txn, const json_t *stage);
char *brakes_on_unattended(IncidentTxn *txn);

/* Counts the incident, once, against the cap on "incidents" or "promotions". */
void brakes_spend(IncidentTxn *txn, const char *what);
/* Takes that back, for one that turned out to need no work. */
void brakes_refund(IncidentTxn *txn, const char *what);

/* With 'project' NULL, for all projects. Inside a transaction. */
void brakes_pause(Db *db, const char *project, const char *person);
/* Resuming all also ends each project's own pause. False if the project stays paused because all are. */
bool brakes_resume(Db *db, const char *project);
