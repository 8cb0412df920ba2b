/* Slow work runs as `darnd --job`: a JSON spec on standard input, JSON lines on standard output
 * (stages/common/job_events.h). The spec has "job", the name below, "state" and, from the daemon, "secret_files". The
 * last line is
 * {"event": "result", ...} or {"event": "error", "message", "exit"}. Job code blocks freely, and never writes to the
 * daemon's database. */
#pragma once

#include "config/project.h"

/* The error of a job that met the wrong state. */
#define JOB_FAILED (-ECANCELED)

typedef struct Job {
    const json_t *spec;
    const char *state;      /* The spec's "state". */
    const Project *project; /* Its "project", which is empty if it has none. */
} Job;

/* Adds its result's fields to 'result'. -EINVAL becomes exit status 2; JOB_FAILED, PATCH_CONFLICT and WRITER_MOVED
 * become 1; and any other error 3. */
typedef int (*JobFunction)(const Job *job, json_t *result, Error *err);

/* Runs the job that standard input describes, and returns the exit status. */
int job_main(void);

/* Spec: {"project": PROJECT, "incident": id, "ref", "sha", "checkout"?: path (then 'sha' is a snapshot of it that the
 *   mirror has), "rejected": [digests not to offer]}
 * Result: {"outcome", "reason", "winner": name or null, "candidates": [in configuration order: {"fixer", "verdict",
 *   "reason", "flags", "files", "patch" (text), "patch_bytes" (json_bytes), "digest", "added", "removed",
 *   "commit" ('sha' plus the patch, pinned in the mirror; null without one), "rank" (1 is best; null unless passed)}]}
 * It sends {"event": "stage", "name"} on entering prepare, reproduce, sandbox and verify. */
int job_repair(const Job *job, json_t *result, Error *err);

/* The same work on a folder, for `darn fix`. */
int job_fix(const Job *job, json_t *result, Error *err);

/* Spec: {"directory": json_bytes, "patch": patch_to_json}. Writes it three-way into the top of that checkout.
 * Result: {"directory", "files": [written; none if it had the change already]} */
int job_apply(const Job *job, json_t *result, Error *err);

/* Spec: {"project": PROJECT}. Watches its checkout and never ends by itself. It sends {"event": "ready"} once no change
 * can be missed, and {"event": "tree", "ref", "sha", "tree"} when the files have come to rest in a new state, whose
 * snapshot the mirror then has. */
int job_watch(const Job *job, json_t *result, Error *err);

/* Spec: {"path", "online": bool}. Loads an operator's file, for `darn check-config`.
 * Result: {"projects": [names], "warnings", "config", "forges"? (online: what each token can do)} */
int job_check_config(const Job *job, json_t *result, Error *err);
