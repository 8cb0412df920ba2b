/* How far a fix has fallen behind upstream. */
#pragma once

#include "base/json.h"
#include "config/project.h"
#include "git/repo.h"

/* A digest of the project's keys that can bear on a verdict. The caller frees it. */
char *staleness_rules(const Project *project);

/* A string of what a verification depends on besides the commit: the rules of the project, which must be resolved
 * (stages/race/recipe.h), and the host's installed packages. The caller owns it. */
json_t *staleness_environment(const Project *project);

/* Whether the subject was verified under the rules of this resolved project. */
bool staleness_same_rules(const json_t *subject, const Project *project);

/* 'subject' is {"sha", "base", "since" (when it was verified, else opened), "files"?, "environment"?, "checkout"?,
 * "live"? (the upstream commits beneath what is on the targets)}.
 * The caller owns *ret_measure, which is {"tip", "commits_behind" (sha..tip), "age_seconds", "overlap" (the fix's
 * files that upstream has changed), "environment_changed", "stale"}. A fix is stale, and must be verified
 * again, past the project's "stale" thresholds and whenever the rules have changed. .darn.yaml is read from the default
 * branch as last fetched. */
int staleness_measure(Repo *repo, const Project *project, const json_t *subject, const ObjectId *tip,
                      json_t **ret_measure, Error *err);
