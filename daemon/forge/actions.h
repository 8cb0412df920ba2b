/* Workflow runs on GitHub and Gitea, as functions for a ForgeType. Private to forge/. */
#pragma once

#include "forge/api.h"

/* A RUN, as of its latest attempt: {"id", "attempt", "sha", "ref", "event", "url", "conclusion", "time", "tested",
 * "pull"?, "workflow", "key"}. */
int actions_run(Forge *forge, int64_t id, json_t **ret_run, Error *err);

/* Appends each JOB of a RUN. */
int actions_run_jobs(Forge *forge, const json_t *run, json_t *jobs, Error *err);
/* Appends each JOB of the latest run of each workflow on the commit. */
int actions_jobs(Forge *forge, const char *sha, json_t *jobs, Error *err);

/* What a run that this event started checks out: a JOB's "tested". */
const char *actions_tested(const Forge *forge, const char *event);
/* A ForgeType's `jobs_rerun`. Gitea 1.25 and earlier have no such call. */
int actions_jobs_rerun(Forge *forge, const json_t *jobs, Error *err);
