/* All that darn says to Nomad. A dispatched job's id holds the key that darn chose for it, so it can be found again
 * even if Nomad's answer never arrived. */
#pragma once

#include "base/json.h"
#include "job/job.h"

/* What a report says of a job. */
typedef enum NomadStatus {
    NOMAD_ERROR,   /* Nothing was learnt. */
    NOMAD_MISSING, /* Nomad has no such job. */
    NOMAD_ALIVE,   /* It runs, or the report's "text" says why not yet. */
    NOMAD_DEAD,    /* It will run no more. */
} NomadStatus;

extern const char *const nomad_status_names[];

/* Spec: {"workers": as in config/workers.h, "orders": [{"key", "action": "dispatch" | "look" | "stop", "payload"?}]}
 * For each order it sends {"event": "report", "key", "status", "job"?: Nomad's id, "text"?: for people}.
 * Result: {} */
int job_nomad(const Job *job, json_t *result, Error *err);
