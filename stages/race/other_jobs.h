/* The last word on a race whose check is one job of several. */
#pragma once

#include "stages/race/repair_result.h"
#include "stages/verify/jobs.h"

/* repair_result_conclude(), and with a set of jobs, which may be NULL, also the proof of the winner. One that breaks
 * another job fails, and the next takes its place. One that may leave CI red is flagged. */
int repair_result_prove(RepairResult *result, JobSet *jobs, const char *failure, Error *err);
