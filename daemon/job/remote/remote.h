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
