/* The jobs behind `darn sandbox` and `darn try`: the parts that need git. OPTIONS are the keys that
 * policy_options_apply() reads. sandbox/source.h describes a sandbox's source. */
#pragma once

#include "git/patch.h"
#include "job/job.h"
#include "stages/guard/guard.h"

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
