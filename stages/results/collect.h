/* The files that a check's `reports` name, taken out of its sandbox. */
#pragma once

#include "stages/prepare/fork.h"
#include "stages/results/results.h"

/* Call before the check runs: nothing that is there now will be read. */
int reports_expect(Fork *fork, Error *err);

/* Adds the results of the files that were written since and match a pattern, and returns how many there were.
 * -EBADMSG, naming the file, if one is malformed or past a limit; any other error is the sandbox's. 'commit' is the
 * one under test: a file that is as it has it is no report. */
int reports_collect(Fork *fork, const ObjectId *commit, const json_t *patterns, TestResults *results, Error *err);
