/* How far a fix has fallen behind upstream. */
#pragma once

#include "base/json.h"
#include "git/repo.h"

/* A digest of what a verification depends on besides the commit: the project's commands and the host's installed
 * packages. The caller frees it. */
char *staleness_environment(const json_t *project);

/* 'subject' is {"sha", "base", "since" (when it was verified, else opened), "files"?, "environment"?, "checkout"?,
 * "live"? (the upstream commits beneath what is on the targets)}.
 * The caller owns *ret_measure, which is {"tip", "commits_behind" (sha..tip), "age_seconds", "overlap" (the fix's
 * files that upstream has changed), "environment_changed", "stale"}. A fix is stale, and must be verified
 * again, past the project's "stale" thresholds. */
int staleness_measure(Repo *repo, const json_t *project, const json_t *subject, const ObjectId *tip,
                      json_t **ret_measure, Error *err);
