/* Step two: is the failure real, steady, and the project's own? */
#pragma once

#include "stages/verify.h"

typedef enum Reproduction { REPRODUCED, REPRODUCTION_GREEN, REPRODUCTION_FLAKY } Reproduction;

/* Starts zeroed. All but 'reproduction' is from the first run. */
typedef struct Failure {
    Reproduction reproduction;
    Verification verification;
    Evidence evidence;
} Failure;

/* Runs the checks in a fork, and after a failure twice more. A missing tool or a full disk is an error, as is a failed
 * sandbox. Release the result also after one. */
int reproduce(const Workspace *workspace, Failure *ret_failure, Error *err);
void failure_release(Failure *failure);

/* Whether a command failed because a program that is not the project's own could not be run. 'root' is the project's
 * place. The caller frees *ret_name, which is NULL if the output names none. */
bool failure_lacks_tool(int status, const Buffer *log, const char *root, char **ret_name);
