/* The jobs behind `darn sandbox`, `darn try` and `darn shell`. OPTIONS are the keys that
 * policy_options_apply() reads. sandbox/source.h describes a sandbox's source. */
#pragma once

#include "git/patch.h"
#include "job/job.h"
#include "stages/guard/guard.h"
#include "stages/prepare/workspace.h"

/* Spec: {"name", "directory"?: json_bytes, "ttl"?, "labels"?, OPTIONS}, or in place of "directory" the keys that
 * import_prepare() reads. With "within", an array of folders, the whole checkout must lie in one of them. The name
 * appears only once the sandbox is whole.
 * Result: sandbox_describe()'s, and "preparation": what making it used, as usage_total_json() gives it. */
int job_sandbox_create(const Job *job, json_t *result, Error *err);

/* Spec: {"name", "apply": bool}. Result: change_describe()'s fields for what the sandbox changed since its source,
 * "name" and "directory"; with "apply" also "applied" and "written". A refused patch is a result, and is not applied.
 * With "whole_files" in the spec, and if all of the change could be read, also that (patch_to_json()) and "head". */
int job_sandbox_diff(const Job *job, json_t *result, Error *err);

/* Spec: {"sources": [labels]}. Result: {"sources": [for each, {"commits_behind": count or null, "missing": bool}]} */
int job_sandbox_behind(const Job *job, json_t *result, Error *err);

/* Spec: {"directory": json_bytes, "commands": [], "project": {"checks"?, "setup"?, "timeout"?}, OPTIONS}
 * Result: {"directory", "candidates": [in order: {"command", "verdict", "reason", "status", "log", "duration_msec",
 *   "usage", change_describe()'s fields}]}. It sends "stage" and "candidate" events as a repair does. */
int job_try(const Job *job, json_t *result, Error *err);

/* Sets "files", "added", "removed", "patch", "patch_bytes", "flags" and "refused": the guard's reason or null. A
 * 'refusal' says why the patch is not the whole change, and takes the guard's place. */
int change_describe(const Guard *guard, const Patch *patch, const char *refusal, json_t *out, Error *err);

/* The two halves of `darn shell`. darnd runs the first. Spec: {"ref", "commit", "checkout"?}. It writes the commit's
 * history into a folder that whoever may enter the state directory can read.
 * Result: {"export": that folder's name, "branch", "commit", "project": only what a sandbox needs, "handover"} */
int job_export(const Job *job, json_t *result, Error *err);
/* Runs as the person, and prepares the commit as a sandbox. Spec: that result, and {"trusted", "checkout"?, "name",
 * "patch_bytes"?: to apply, "files"?: which that changes}. Result: {"prefix_bytes"} */
int job_shell(const Job *job, json_t *result, Error *err);

/* Starts zeroed. A commit that darnd exported, prepared by a job of the person's own. */
typedef struct Import {
    Project *project;
    Handover handover;
    Checkout checkout;
    Repo *repo;
    Workspace *workspace;
} Import;

/* The spec is job_shell()'s, and may have the keys that policy_options_apply() reads. The commit is copied into a new
 * repository in 'folder'. Release the import also after a failure. */
int import_prepare(const Job *job, const char *folder, Import *import, Error *err);
void import_release(Import *import);

/* Serves one sandbox's network for gateway/gateway.h. Standard output is a socket, which brings the listener. */
int job_gateway(const Job *job, json_t *result, Error *err);

/* These three are behind the API's sandboxes. Each result is {"value"}, or {"refusal": why} for the wrong state. A
 * SANDBOX is sandbox_document()'s, with "project" and "commit". Warm bases are darn's own, and are neither listed nor
 * touched. */
/* Value: [SANDBOX] */
int job_sandbox_list(const Job *job, json_t *result, Error *err);
/* Spec: {"project": PROJECT, "name", "ttl"}. Prepares the tip of its branch. Value: SANDBOX */
int job_sandbox_project(const Job *job, json_t *result, Error *err);
/* Spec: {"sandbox", "owner"?: the project that it must have, "fork"?: a new name}. Without "fork" it is removed.
 * Value: the fork's SANDBOX, or {"name"} */
int job_sandbox_change(const Job *job, json_t *result, Error *err);
