/* The jobs behind promotion. A SUBJECT is what staleness_measure()
 * takes, plus "id", "ref", "own" (its fixes that were pushed) and, once there is a candidate, "head". */
#pragma once

#include "job/job.h"

/* Spec: {"refs": [full refs], "subjects": [SUBJECT]}. Fetches each ref and measures the subjects on it.
 * Result: {"tips": {REF: {"tip"} or {"error", "missing": bool}}, "measures": [{"subject", "measure"}]} */
int job_fetch(const Job *job, json_t *result, Error *err);

/* Spec: {"subject": SUBJECT, "needs_tip"}. Compares a candidate with upstream, and verifies it again at the tip if it
 * is stale. The result is a GateResult. */
int job_gate(const Job *job, json_t *result, Error *err);

/* Spec: {"step", "options", "incident", "background", "base", "head", "from_checkout", "beneath": [{"step",
 * "options", "base", "head"}, latest first], "secrets", "earlier": as in StageRun}. Applies a stage and checks it.
 * The result is a StageResult. */
int job_stage(const Job *job, json_t *result, Error *err);
/* The same spec, and "last_try". It also takes back the steps beneath. Result: {"again"?: why it must be repeated} */
int job_undo(const Job *job, json_t *result, Error *err);

/* Spec: {"base", "head"}. Result: {"patch": patch_to_json()} */
int job_patch(const Job *job, json_t *result, Error *err);
