/* Any shell command. */
#include "stages/fixers/fixer.h"

#define FAILURE_LOG "/tmp/darn-failure.log"

/* The command gets a shell of its own, so that its text and its line numbers are as they were written. */
static const char script[] = "cat >\"$DARN_FAILURE_LOG\" && exec /bin/sh -c \"$1\" </dev/null";

static int command_run(Attempt *attempt, Error *err) {
    SCOPED(json_release) json_t *env = json_pack("{s:s}", "DARN_FAILURE_LOG", FAILURE_LOG);
    SCOPED(fork_run_release) ForkRun run = {0};
    ForkCommand command = {
        .script = script,
        .arguments = (const char *[]){json_get_label(attempt->options, "run"), NULL},
        .env = env,
        .input = &attempt->failure->evidence.log,
        .part = attempt->part,
        .services = SERVICES_WANTED,
    };

    int r = fork_run(attempt->fork, &command, &run, err);
    if (r >= 0)
        attempt_note_run(attempt, "it", &run);
    return r;
}

const Fixer fixer_command = {
    .kind = {"command", (const Option[]){{.key = "run", .type = OPTION_TEXT, .required = true},
                                         {.key = "whole", .type = OPTION_BOOL},
                                         {0}}},
    .run = command_run,
};
