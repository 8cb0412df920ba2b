/* All that darn says to Nomad. A dispatched job's id holds the key that darn chose for it, so it can be found again
 * even if Nomad's answer never arrived. */
#pragma once

#include "base/json.h"
#include "job/job.h"

/* Spec: {"workers": as in config/workers.h, "orders": [{"key", "action": "dispatch" | "look" | "stop", "payload"?}]}
 * For each order it sends {"event": "report", "key", "status", "job"?: Nomad's id, "text"?: for people}, with a status:
 *   error    nothing was learnt      alive  it runs, or 'text' says why not yet
 *   missing  Nomad has no such job   dead   it will run no more
 * Result: {} */
int job_nomad(const Job *job, json_t *result, Error *err);
