/* `darn init`: the parts that draft a project's configuration. None of them runs the project's code. */
#pragma once

#include "git/checkout/checkout.h"
#include "job/job.h"

/* Spec: {"directory": json_bytes, "repository": bool (draft a .darn.yaml), "try": bool, "project": {"timeout"?}}
 * Result: the DRAFT's keys, "yaml", and "trial": null or {"outcome": "passed" | "failed" | "infra", "reason",
 *   "checks": [{"name", "verdict", "reason", "log"}]}
 *
 * DRAFT: {"name", "remote", "branch", "forge"?: {"type", "url", "repo"}, "setup"?, "network": [presets],
 *   "images": [repositories], "jobs": [names], "checks": [{"name", "run", "from"}], "kept"?: [keys that .darn.yaml has
 * already], "untranslated": [{"file", "line", "job", "reason"}]} */
int job_init(const Job *job, json_t *result, Error *err);

/* Sets "name", "remote", "branch" and "forge". 'forge_hint' is the type that the CI files suggest, or NULL. */
void draft_remote(json_t *draft, const Checkout *checkout, const char *forge_hint);

/* The operator's file, or with 'repository' a .darn.yaml. The caller frees it. */
char *draft_yaml(const json_t *draft, bool repository);
