#include <sys/wait.h>

#include "stages/ci/runner/runner.h"

int child_wait(pid_t pid) {
    int status = 0;

    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return RUNNER_BROKEN;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void command_become(char **argv) {
    execvp(argv[0], argv);
    bool missing = errno == ENOENT;
    fprintf(stderr, "darn-ci: %s: %s\n", argv[0], missing ? "not found" : strerror(errno));
    _exit(missing ? 127 : 126);
}
