/* Whether a check does nothing but run tests. Only then can its failure be put down to the tests that failed: in any
 * other command, a failed test may have kept a later step from running. */
#pragma once

#include "config/project.h"
#include "git/repo.h"
#include "stages/common/runners.h"

/* NULL unless the check, as it is in 'commit', is one call of a test runner that goes on after a failure, or has
 * `only_tests`. 'prefix' is the project's folder. With 'ret_script', the caller frees the command with 'naming'. */
const TestRunner *runner_of(const Check *check, Repo *repo, const ObjectId *commit, const char *prefix,
                            char **ret_script);

/* Whether the status says that this many tests failed, and nothing worse. */
bool runner_blames_tests(const TestRunner *runner, int status, size_t failed);
