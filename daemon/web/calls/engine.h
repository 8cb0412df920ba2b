/* The calls that steer the engine: decisions on an incident, signals, and the brakes. */
#pragma once

#include "web/calls/calls.h"

typedef int (*IncidentCall)(Call *call, IncidentTxn *txn, Error *err);
typedef int (*Action)(IncidentTxn *txn, const json_t *request, const char *person, Error *err);

/* Runs it in one turn of that incident, which is abandoned on failure. CALL_MISSING if the caller cannot see it. */
int call_with_incident(Call *call, int64_t id, IncidentCall run, Error *err);
/* Takes the action and audits it. A rejection or a rollback is answered once its stages are undone. */
int call_act(Call *call, IncidentTxn *txn, Action action, Error *err);

/* Answers {"damage"?: what is wrong with the database}. */
int call_health(Call *call, Error *err);
/* {"project"?, "limit"?} */
int call_signals(Call *call, Error *err);
/* {"project", "ref"?}. It is answered once the signal has an incident, or is refused. */
int call_trigger(Call *call, Error *err);
/* "pause" and "resume": {"project"?} */
int call_brake(Call *call, Error *err);
