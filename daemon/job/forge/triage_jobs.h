/* Which of CI's failed jobs darn can work on. This asks nobody and does not block. */
#pragma once

#include "config/project.h"

/* Takes a JOB of forge/forge.h or of an EVENT, and a PROJECT's "checks". Gives the job "check" or "skip", as in
 * store/intake/incidents.h. */
void ci_job_classify(json_t *job, const Project *project);
