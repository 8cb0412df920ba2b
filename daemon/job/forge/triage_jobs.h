/* Which of CI's failed jobs darn can work on. This asks nobody and does not block. */
#pragma once

#include "config/project.h"

/* Gives a JOB of forge/forge.h or of an EVENT its "check" or "skip", as in store/incident.h. With a NULL
 * project, `ci_job` has no say. */
void ci_job_classify(json_t *job, const Project *project);
