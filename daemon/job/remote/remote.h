/* The three jobs of a race on a worker: darnd packs, the worker works, and darnd accepts.
 *
 * The BRIEF is all that a worker is told. It is built from lists of what may travel, and holds no secret:
 *   {"project": a resolved PROJECT, with only what a repair reads. A model or route that needs a key has "key", the
 *      name of a file on the node, and a model with an authority of its own likewise "ca",
 *    "ref", "commit" (for a pull that is tested merged, the merge), "label": as in git/remote/pack_transfer.h,
 *    "memory": a RepairHistory without its paths, "handover": a Handover, "rejected", "expect_green"}
 * The REPORT is what it returns: a RepairResult, with "transcripts": {NAME: json_bytes}. A candidate that has a
 * commit has "changes" (patch_to_json) in place of its diff. */
#pragma once

#include "base/json.h"
#include "base/quantity.h"
#include "job/job.h"

#define REMOTE_BRIEF_LIMIT (32 * MIB)
#define REMOTE_REPORT_LIMIT (64 * MIB)
/* Files travel in pieces of at most this size, and events in calls of at most this size and number. */
#define REMOTE_PIECE_LIMIT MIB
#define REMOTE_EVENTS_PER_CALL 256
#define REMOTE_EVENTS_PER_ATTEMPT 200000

/* Each spec has "folder", which holds the attempt's files. */

/* Spec: a race's, with "attempt" and "haves". Writes "brief" and "pack".
 * Result: {"attempt", "brief_size", "pack_size", "place": {"commit", "trusted", "merge"?, "last_green"?, "models"}} */
int job_pack(const Job *job, json_t *result, Error *err);

/* Spec: {"brief"}, with the keys' files filled in. Reads "pack" and "ledger", and writes "report". */
int job_work(const Job *job, json_t *result, Error *err);
/* A node's mirror of a project. The caller frees it. */
char *job_work_mirror(const char *state, const char *project);

/* Spec: a race's, with "place". Reads "report", believes no patch of it, and gives the result of job_race(). */
int job_accept(const Job *job, json_t *result, Error *err);

/* -EBADMSG, naming what is wrong, unless a REPORT has the right shape and sizes. */
int report_check(const json_t *report, Error *err);

/* All that darn says to Nomad. A dispatched job's id holds the key that darn chose for it, so it can be found again
 * even if Nomad's answer never arrived. */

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
