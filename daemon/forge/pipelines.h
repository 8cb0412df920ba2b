/* GitLab's CI, as functions for its ForgeType. Private to forge/. */
#pragma once

#include "forge/api.h"

int pipelines_jobs(Forge *forge, const char *sha, const json_t *pull, json_t *jobs, Error *err);
int pipelines_pull_of_merge(Forge *forge, const char *sha, int64_t *ret_number, Error *err);

/* Whether a pipeline of this ref tests a merged result. */
bool pipelines_ref_is_merge(const char *ref);
int pipelines_jobs_rerun(Forge *forge, const json_t *jobs, Error *err);
