/* Sending one notification. */
#pragma once

#include "base/json.h"
#include "job/job.h"

/* Spec: {"channel": CHANNEL, "message": {"id", "event", "time", and one of "incident" (a report's ENTRY), "alert" and
 *   "report", unless it is a test}}
 * Result: {} once it was taken; else {"error", "wait"?: usec that the receiver asked for, "hopeless"?: it refused this
 *   message for good} */
int job_notify(const Job *job, json_t *result, Error *err);
