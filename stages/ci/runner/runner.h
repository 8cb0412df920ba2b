/* The program that carries out a job of CI inside a sandbox. It is static, so it runs in any image.
 *
 *   runner serve COMMAND...  as root: runs the command as the sandbox's user, and serves `sudo` for it
 *   runner exec COMMAND...   runs the command with the job's variables and PATH
 *   runner setup             runs the steps of the job's set-up
 *   runner check             runs the rest
 *   runner whole FILE        runs all steps of another program
 *
 * Each step of a check starts with the line RUNNER_STEP FILE:LINE. A run ends at the first step that fails, with its
 * status and the line RUNNER_FAILED FILE:LINE [RUNNER_PREPARES] [RUNNER_SECRET].
 *
 * PROGRAM: {"commit": the one that it was read from, "contexts": for expressions, "variables": {NAME: text} that CI
 * sets, "env": [{NAME: TEXT}], outermost first, "fixed": [the variables that the operator set, which the job cannot],
 * "steps": [STEP], "setup_steps": how many of them are set-up, "shell"?: the default, "outputs"?: {NAME: TEXT}} STEP:
 * {"file", "line", "name"?, "id"?, "if"?, "env"?, "continue-on-error"?, "prepares"?: its failure is no verdict on the
 * commit, "secret"?: it asks for one}, and one of "run": TEXT, "shell"?, "working-directory"? "steps": [STEP], "with":
 * {INPUT: TEXT}, "outputs": {NAME: TEXT}, "action_path"?, "action_ref"?: an action "job": PROGRAM, which runs in a copy
 * of the project, for its artifacts TEXT may hold ${{ expressions }}. The readers also write steps of {"tool",
 * "version"}, which get their "run" from stages/prepare/job/tools.h. */
#pragma once

#include "base/json.h"

#define RUNNER_FOLDER "/tmp/.darn-ci"
#define RUNNER_PROGRAM RUNNER_FOLDER "/runner"
#define RUNNER_JOB RUNNER_FOLDER "/job.json"
#define RUNNER_OUTPUTS RUNNER_FOLDER "/outputs.json"
#define RUNNER_EVENT RUNNER_FOLDER "/event.json"
#define RUNNER_TEMP RUNNER_FOLDER "/temp"
#define RUNNER_TOOL_CACHE RUNNER_FOLDER "/tools"
#define RUNNER_STEP "darn-ci: step at "
#define RUNNER_FAILED "darn-ci: failed at "
#define RUNNER_PREPARES ", which installs"
#define RUNNER_SECRET ", without its secret"

/* Variables that hold places, as "FILE:LINE", with a line end before and after each. A step at the first ends the job
 * before it starts, one at the second may fail, and one at the third is the last. */
#define RUNNER_STOP "DARN_CI_STOP"
#define RUNNER_EXCUSED "DARN_CI_EXCUSED"
#define RUNNER_LAST "DARN_CI_LAST"

enum { RUNNER_BROKEN = 125 };

/* What the steps so far have left for the next: {"env": {NAME: text}, "path": [folders], "steps": the context} */
json_t *state_new(void);
/* Runs the steps from 'first' up to 'end', and returns the status. */
int program_run(const json_t *program, json_t *state, size_t first, size_t end);
/* Gives this process the variables that the next step would have. */
void program_enter(const json_t *program, json_t *state);

int sudo_serve(char **argv);
int sudo_call(char **argv);

/* Waits for the child, and returns its status as a shell does. */
int child_wait(pid_t pid);
/* The first KiB of what it prints. The caller frees it. */
char *command_output(char **argv);
/* Becomes the command, or says why not and exits as a shell does. */
_Noreturn void command_become(char **argv);
