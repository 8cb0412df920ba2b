#include "stages/prepare/job/runner.h"

#include "base/embed.h"
#include "stages/ci/runner/runner.h"
#include "stages/prepare/workspace.h"

EMBED_BYTES(runner_program, CI_RUNNER);

int runner_install(Fork *fork, Error *err) {
    static const char script[] =
        "set -e; mkdir -p " RUNNER_FOLDER "/bin " RUNNER_TEMP " " RUNNER_TOOL_CACHE "\n"
        "cd " RUNNER_FOLDER "; rm -f runner; cat >runner; chmod 755 runner; ln -sf ../runner bin/sudo";
    const Project *project = fork->workspace->spec.project;
    Buffer program = {(char *) runner_program, .size = EMBEDDED_SIZE(runner_program)};
    SCOPED(buffer_release) Buffer job = {0};
    ForkCommand command = {script, .input = &program, .at_top = true, .offline = true};

    if (!runner_is_needed(project))
        return 0;
    int r = fork_require(fork, &command, -EIO, "placing darn's runner", err);
    if (r < 0 || !project->job)
        return r;
    json_append_line(&job, json_object_get(project->job, "program"));
    command.script = "cat >" RUNNER_JOB;
    command.input = &job;
    return fork_require(fork, &command, -EIO, "placing the job", err);
}
