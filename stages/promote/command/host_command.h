/* The operator's own commands. They run on the host, with the incident as JSON on standard input. They start the
 * project's code, so they are kept from darn's secrets and state. */
#pragma once

#include "stages/promote/stage.h"

typedef struct HostCommand {
    const char *label; /* "build", "health check": for the log and for messages. */
    const char *line;
    const char *directory;
    uint64_t timeout_usec; /* 0 takes the project's. */
    const char *result;    /* For DARN_RESULT; may be NULL. */
} HostCommand;

/* Whether a stage with these options cannot pass without running a command. */
bool host_command_is_needed(const json_t *options);
/* Fails, saying why, if the stage has commands that could not be run here. */
int host_command_prepare(const StageRun *run, Error *err);

/* Blocks, and reports the output. A status other than 0 is -ECHILD, which quotes the last line, and running out of
 * time is -ETIMEDOUT; any other error, such as a program that the host lacks, says nothing about the command. What it
 * leaves running stays only if it passes while the job lives. */
int host_command_run(const StageRun *run, const HostCommand *command, Error *err);

/* Whether that result is the command's own failure. */
static inline bool host_command_has_failed(int result) {
    return result == -ECHILD || result == -ETIMEDOUT;
}

/* Returns once every process that the step's commands ever started is dead. */
int host_command_stop(const StageRun *run, Error *err);

/* Whether a command of the step with this journal has left a process that still runs. */
bool host_command_is_running(const char *journal);
