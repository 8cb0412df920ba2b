/* The jobs behind promotion. A SUBJECT is what staleness_measure()
 * takes, plus "id", "ref", "own" (its fixes that were pushed) and, once there is a candidate, "head". */
#pragma once

#include "base/json.h"
#include "git/repo.h"
#include "job/job.h"

/* Spec: {"refs": [full refs], "subjects": [SUBJECT]}. Fetches each ref and measures the subjects on it.
 * Result: {"tips": {REF: {"tip"} or {"error", "missing": bool}}, "measures": [{"subject", "measure"}]} */
int job_fetch(const Job *job, json_t *result, Error *err);

/* job_repair(), with the memory's "last_green" chosen from its "greens". The result then also has "environment",
 * "origin" ("untrusted", "trusted" or "default") and, if upstream answers, "measure". With a "submission"
 * (RepairOptions) in the spec, that is the only candidate. */
int job_race(const Job *job, json_t *result, Error *err);
/* What that does before and after the repair, wherever the repair runs. */
void race_prepare(Repo *repo, const Job *job);
void race_complete(Repo *repo, const Job *job, json_t *result);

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

/* Spec: {"ref", "commit", "checkout"?}. Writes the commit's history into a folder that whoever may
 * enter the state directory can read. Result: {"export": that folder's name, "branch", "commit", "project"} */
int job_export(const Job *job, json_t *result, Error *err);

/* Opens the folder of those exports, or gives a negative errno. Others may make entries in the state directory, so one
 * that is a link or not ours is refused. */
int job_exports_open(const char *state);

/* Runs as the person. Spec: {"export", "branch", "commit", "trusted", "checkout"?, "project": only what a sandbox
 * needs, "patch_bytes"?: to apply, "files"?: which that changes, "name"}. Prepares the commit as the sandbox of that
 * name. Result: {"prefix_bytes"} */
int job_shell(const Job *job, json_t *result, Error *err);

/* Spec, with no project: {"incidents", "logs", "steps": the ids to keep, as in "1,2,5", "newest_incident",
 * "newest_step", "commits": the snapshots and fetched commits to keep}. */
int job_sweep(const Job *job, json_t *result, Error *err);

/* Opens the mirror of the spec's project. */
int job_mirror(const Job *job, Repo **ret_repo, Error *err);
/* The commit id under 'key'. */
ObjectId job_commit_id(const json_t *object, const char *key);
