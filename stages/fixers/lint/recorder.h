/* Learns a tool's findings under the project's own flags: runs a check with a stand-in before each tool, which
 * repeats every failed call in the form that reports fixes. */
#pragma once

#include "config/project.h"
#include "stages/prepare/fork.h"

/* Starts zeroed. */
typedef struct Recording {
    ForkRun run;
    Buffer records; /* Each is a preset's name, a line end, the call's folder, a line end, the report, and a NUL. */
} Recording;

/* Puts the stand-ins in place, also over the project's installed tools: the fork is good for nothing else after. */
int recorder_install(Fork *fork, Error *err);

/* Runs one of the project's checks, and takes at most 16 MiB of records. Release the result also after a failure. */
int recorder_check(Fork *fork, const Check *check, const char *part, Recording *ret_recording, Error *err);

/* For a tool that the check calls past its stand-in: replaces the records by that of one plain call on the 'files'. */
int recorder_call(Fork *fork, const json_t *preset, const Strings *files, Recording *recording, Error *err);

void recording_release(Recording *recording);
