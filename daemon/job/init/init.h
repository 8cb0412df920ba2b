/* `darn init`: the parts that draft a project's configuration. None of them runs the project's code. */
#pragma once

#include "git/checkout/checkout.h"
#include "job/job.h"

/* Spec: {"directory": json_bytes, "repository": bool (draft a .darn.yaml), "try": bool, "project": {"timeout"?}}
 * Result: the DRAFT's keys, "yaml", and "trial": null or {"outcome": "passed" | "failed" | "infra", "reason",
 *   "checks": [{"name", "verdict", "reason", "log"}]}
 *
 * DRAFT: {"name", "remote", "branch", "forge"?: {"type", "url", "repo"}, "setup"?, "network": [presets],
 *   "checks": [{"name", "run", "env"?, "ci_job"?, "from"}], "kept"?: [keys that .darn.yaml has already],
 *   "untranslated": [{"file", "line" (0 for the whole file), "job"?, "reason"}]} */
int job_init(const Job *job, json_t *result, Error *err);

json_t *draft_new(void);

/* Where in a CI file something was found. */
typedef struct Place {
    json_t *draft;
    const char *file;
    size_t line;
    const char *job; /* May be NULL. */
} Place;

/* Adds to "untranslated", unless the file has that reason already. */
PRINTF_LIKE(2, 3) void place_note(const Place *place, const char *format, ...);

/* Sets "name", "remote", "branch" and "forge". 'forge_hint' is the type that the CI files suggest, or NULL. */
void draft_remote(json_t *draft, const Checkout *checkout, const char *forge_hint);

/* Each adds a file's jobs to "setup" and "checks". What is wrong with the file becomes a note. */
void draft_workflow(json_t *draft, const char *file, const Buffer *text);
void draft_gitlab(json_t *draft, const char *file, const Buffer *text);

/* Supplies the "setup" and "checks" that CI did not, and "network". */
void draft_files(json_t *draft, Repo *repo, const ObjectId *commit);

/* The operator's file, or with 'repository' a .darn.yaml. The caller frees it. */
char *draft_yaml(const json_t *draft, bool repository);
