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

/* What the `gate` job found, as the daemon reads it. */

typedef enum GateOutcome {
    GATE_UNCHECKED,  /* The tip could not be prepared or checked. An unknown outcome reads as this too. */
    GATE_FRESH,      /* The verdict on the fix still stands. */
    GATE_REBASED,    /* The fix was stale, and passed again on the tip as the result's "candidate". */
    GATE_CONFLICT,   /* It does not fit the tip. */
    GATE_FAILED,     /* It fails there, or the guard's new rules object to it. */
    GATE_SUPERSEDED, /* It is no longer needed. */
    GATE_GONE,       /* Its branch has left the remote. */
    GATE_SPOILED,    /* The tip has the fix, and fails. */
    GATE_VANISHED,   /* Its checkout is gone. */
} GateOutcome;

/* Borrows from the job's result. */
typedef struct GateResult {
    GateOutcome outcome;
    const char *reason;
    const char *rules;     /* staleness_rules() of the project that the job was given. */
    const json_t *measure; /* As from staleness_measure(); NULL if upstream did not answer. */
    const char *digest;    /* Of its "candidate". */
} GateResult;

/* 'result' may be NULL, which reads as unchecked. */
GateResult gate_result_read(const json_t *result);
