#include <sys/wait.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "stages/ci/runner/runner.h"

int child_wait(pid_t pid) {
    int status = 0;

    if (pid < 0 || TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return RUNNER_BROKEN;
    return process_status(status);
}

char *command_output(char **argv) {
    Buffer output = {0};
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return xstrdup("");
    pid_t pid = fork();
    if (pid == 0 && dup2(ends[1], STDOUT_FILENO) >= 0)
        command_become(argv);
    fd_release(&ends[1]);
    (void) fd_read_all(ends[0], KIB, &output);
    fd_release(&ends[0]);
    (void) child_wait(pid);
    return buffer_take(&output);
}

void command_become(char **argv) {
    execvp(argv[0], argv);
    bool missing = errno == ENOENT;
    fprintf(stderr, "darn-ci: %s: %s\n", argv[0], missing ? "not found" : strerror(errno));
    _exit(missing ? 127 : 126);
}
