/* The operator's own commands. They run on the host, with the incident as JSON on standard input. */
#pragma once

#include "stages/stage.h"

typedef struct OperatorCommand {
    const char *label; /* "build", "health check": for the log and for messages. */
    const char *line;
    const char *directory;
    uint64_t timeout_usec; /* 0 takes the project's. */
    const char *result;    /* For DARN_RESULT; may be NULL. */
} OperatorCommand;

/* Blocks, and reports the output. Any end but status 0 is an error that quotes the last line. If the job dies, so
 * does the command's process group. */
int operator_run(const StageRun *run, const OperatorCommand *command, Error *err);
