/* Carries the program of stages/ci/runner into sandboxes. */
#pragma once

#include "stages/prepare/fork.h"

/* Puts the runner and the project's job into the fork, if runner_is_needed(). */
int runner_install(Fork *fork, Error *err);
/* For a fork that has the runner, and another job. */
int runner_set_job(Fork *fork, Error *err);
