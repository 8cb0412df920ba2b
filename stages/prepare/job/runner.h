/* Carries the program of stages/ci/runner into sandboxes. */
#pragma once

#include "stages/prepare/fork.h"

/* Puts the runner and the project's job into the fork, if runner_is_needed(). */
int runner_install(Fork *fork, Error *err);
