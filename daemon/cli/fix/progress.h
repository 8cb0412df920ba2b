/* Shows a repair's events on standard error: rows that are redrawn on a terminal, and plain lines elsewhere. */
#pragma once

#include "cli/command.h"

/* job_run(), while showing the job's progress and, with --verbose, the output of every command. Unless 'totals' is NULL
 * it gets "cost": {"tokens", "micros", "turns"} that models used, and "log": the end of set-up's output, if it had any.
 */
int progress_job_run(const Invocation *call, const char *name, json_t *spec, json_t *totals, json_t **ret_result,
                     Error *err);
