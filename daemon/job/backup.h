/* The jobs on the daemon's whole state. Root runs them as the state's owner. */
#pragma once

#include "base/json.h"
#include "job/job.h"

/* Spec: {"file": json_bytes}. Works beside the daemon.
 * Result: {"file", "size", "taken", "incidents", "replaced": whether an earlier backup had that name} */
int job_backup(const Job *job, json_t *result, Error *err);

/* The same spec. Result: {"file", "taken", "kept": the folder with what it replaced}, and restored_settle()'s fields.
 */
int job_restore(const Job *job, json_t *result, Error *err);

/* Reads the whole database. Result: {"damage"?: what is wrong with it} */
int job_inspect(const Job *job, json_t *result, Error *err);
