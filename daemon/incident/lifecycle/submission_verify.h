/* Each submitted patch becomes a candidate of its incident, through a job of its own.
 *
 * A submission is pending until it has been verified in its incident's current race, so a crash needs no recovery, and
 * a new race verifies it again on the new base. That happens while the incident waits, or else while it is `judging`:
 * queued or repairing for the sake of its submissions alone. */
#pragma once

#include "incident/core/engine.h"

/* Whether a submission opened it. Such an incident never races the fixers. */
bool incident_is_change(const Incident *incident);

/* Queues the incident as `judging`. The caller saves it. */
void submission_verify_begin(Db *db, Incident *incident);

/* Plans for a queued or repairing incident. False if race_plan() is to do that. */
bool submission_verify_plan(IncidentTxn *txn);
/* If promotion_plan() left the incident waiting: verifies one beside the fix, which stays as it is. */
void submission_verify_plan_aside(IncidentTxn *txn);
/* Makes the incident `judging`, if any is pending, in place of ending `unfixed`. */
bool submission_verify_take_over(IncidentTxn *txn);
