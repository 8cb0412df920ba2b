/* The jobs behind the API's sandboxes. Each result is {"value"}, or {"refusal": why} for the wrong state. A SANDBOX is
 * sandbox_document()'s, with "project" and "commit". Warm bases are darn's own, and are neither listed nor touched. */
#pragma once

#include "base/json.h"
#include "job/job.h"

/* Value: [SANDBOX] */
int job_sandbox_list(const Job *job, json_t *result, Error *err);
/* Spec: {"project": PROJECT, "name", "ttl"}. Prepares the tip of its branch. Value: SANDBOX */
int job_sandbox_project(const Job *job, json_t *result, Error *err);
/* Spec: {"sandbox", "owner"?: the project that it must have, "fork"?: a new name}. Without "fork" it is removed.
 * Value: the fork's SANDBOX, or {"name"} */
int job_sandbox_change(const Job *job, json_t *result, Error *err);
