/* What to run for a project: the operator's keys, then the repository's .darn.yaml, then the jobs of its CI, then what
 * its files suggest. */
#pragma once

#include "base/json.h"
#include "config/project.h"
#include "git/repo.h"

/* Adds to 'project' the keys of .darn.yaml that it lacks. */
int recipe_read(Project **project, Repo *repo, const ObjectId *trusted, const char *prefix, Error *err);

/* Copies the project with "checks" or else "uses_jobs": true, and "fixers" or else "default_fixers": true, reading
 * .darn.yaml and detecting from 'trusted', which for the daemon is the default branch's tip. 'prefix' is the project's
 * folder in that commit, or "". -EINVAL if the file is wrong or no check is known. A detected check adds "detected":
 * {"tool", "file"}. The caller owns *ret_project. */
int recipe_resolve(const Project *project, Repo *repo, const ObjectId *trusted, const char *prefix,
                   Project **ret_project, Error *err);
