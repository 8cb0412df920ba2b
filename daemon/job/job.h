/* Slow work runs as `darnd --job`: a JSON spec on standard input, JSON lines on standard output
 * (stages/common/job_events.h). The spec has "job", a name in dispatch.c, "state" and, from the daemon, "secret_files".
 * The last line is
 * {"event": "result", ...} or {"event": "error", "message", "exit"}. Job code blocks freely, and never writes to the
 * daemon's database. */
#pragma once

#include "config/project.h"
#include "git/repo.h"

/* The error of a job that met the wrong state. */
#define JOB_FAILED (-ECANCELED)

typedef struct Job {
    const json_t *spec;
    const char *state;      /* The spec's "state". */
    const Project *project; /* Its "project", which is empty if it has none. */
    const json_t *baseline; /* Its "baseline", for a WorkspaceSpec; or NULL. */
} Job;

/* Adds its result's fields to 'result'. -EINVAL becomes exit status 2; JOB_FAILED, PATCH_CONFLICT and WRITER_MOVED
 * become 1; and any other error 3. */
typedef int (*JobFunction)(const Job *job, json_t *result, Error *err);

/* Runs the job that standard input describes, and returns the exit status. */
int job_main(void);

/* Opens the mirror of the job's project, with the project's credentials. */
int job_mirror(const Job *job, Repo **ret_repo, Error *err);
/* The commit id under 'key', or "". */
ObjectId job_commit_id(const json_t *object, const char *key);

/* Repairs a folder, for `darn fix`. repair/fix.c describes it. */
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

/* Opens the folder of job_export()'s exports, or gives a negative errno. Others may make entries in the state
 * directory, so one that is a link or not ours is refused. */
int job_exports_open(const char *state);

/* Spec, with no project: {"incidents", "logs", "steps": the ids to keep, as in "1,2,5", "newest_incident",
 * "newest_step", "commits": the snapshots and fetched commits to keep}. */
int job_sweep(const Job *job, json_t *result, Error *err);

/* Root runs these three, on the daemon's whole state, as that state's owner. Spec: {"file": json_bytes}. Works beside
 * the daemon. Result: {"file", "size", "taken", "incidents", "replaced": whether an earlier backup had that name} */
int job_backup(const Job *job, json_t *result, Error *err);

/* The same spec. Result: {"file", "taken", "kept": the folder with what it replaced}, and restored_settle()'s fields.
 */
int job_restore(const Job *job, json_t *result, Error *err);

/* Reads the whole database. Result: {"damage"?: what is wrong with it} */
int job_inspect(const Job *job, json_t *result, Error *err);

/* Sends one notification.
 * Spec: {"channel": CHANNEL, "message": {"id", "event", "time", and one of "incident" (a report's ENTRY), "alert" and
 *   "report", unless it is a test}}
 * Result: {} once it was taken; else {"error", "wait"?: usec that the receiver asked for, "hopeless"?: it refused this
 *   message for good} */
int job_notify(const Job *job, json_t *result, Error *err);
