/* The built-in fixers and the models that the options of `darn fix` ask for. */
#pragma once

#include "base/json.h"
#include "job/job.h"

/* Gives a project, whose recipe is resolved, the "models" of the operator's file spec["config"], and completes the
 * built-in fixers that --fixer named. spec["model"] and spec["count"] go to the paid fixers; if there is none, `agent`
 * is added. Every failure is -EINVAL. */
int fixers_complete(const Job *job, Project **project, Error *err);
