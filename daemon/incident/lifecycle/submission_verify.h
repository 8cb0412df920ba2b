/* Each submitted patch becomes a candidate of its incident, through a job of its own.
 *
 * A submission is pending until it has been judged in its incident's current race, so a crash needs no recovery, and a
 * new race judges it again on the new base. That happens while the incident waits, or else while it is `judging`:
 * queued or repairing for the sake of its submissions alone. */
#pragma once

#include "incident/core/engine.h"

/* Whether a submission opened it. Such an incident never races the fixers. */
bool incident_is_change(const Incident *incident);

/* Queues the incident as `judging`. The caller saves it. */
void submission_verify_begin(Db *db, Incident *incident);

/* Takes the turn of a queued or repairing incident. False if that is the race's. */
bool submission_verify_plan(IncidentTxn *txn);
/* After a turn that left the incident waiting: judges one beside the fix, which stays as it is. */
void submission_verify_plan_aside(IncidentTxn *txn);
/* Makes the incident `judging`, if any is pending, in place of ending `unfixed`. */
bool submission_verify_take_over(IncidentTxn *txn);
