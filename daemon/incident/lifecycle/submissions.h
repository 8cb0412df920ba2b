/* Each submitted patch becomes a candidate of its incident, through a job of its own.
 *
 * A submission is pending until it has been verified in its incident's current race, so a crash needs no recovery, and
 * a new race verifies it again on the new base. That happens while the incident waits, or else while it is `judging`:
 * queued or repairing for the sake of its submissions alone. */
#pragma once

#include "incident/core/engine.h"
#include "store/intake/submissions.h"

/* Whether a submission opened it. Such an incident never races the fixers. */
bool incident_is_change(const Incident *incident);

/* Inside the caller's transaction. -EALREADY if the incident takes no more, -EBUSY if the queue is full. */
int submission_store(Engine *engine, const Submission *submission, int64_t *ret_id, Error *err);

/* Plans for a queued or repairing incident. False if race_plan() is to do that. */
bool submissions_plan(IncidentTxn *txn);
/* If promotion_plan() left the incident waiting: verifies one beside the fix, which stays as it is. */
void submissions_plan_aside(IncidentTxn *txn);
/* Makes the incident `judging`, if any is pending, in place of ending `unfixed`. */
bool submissions_take_over(IncidentTxn *txn);
