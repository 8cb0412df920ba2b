#include "stages/prepare/job/runner.h"

#include "base/embed.h"
#include "stages/ci/runner/runner.h"
#include "stages/prepare/workspace.h"

EMBED_BYTES(runner_program, CI_RUNNER);

int runner_install(Fork *fork, Error *err) {
    static const char script[] =
        "set -e; mkdir -p " RUNNER_FOLDER "/bin " RUNNER_TEMP " " RUNNER_TOOL_CACHE "\n"
        "cd " RUNNER_FOLDER "; rm -f runner; cat >runner; chmod 755 runner; ln -sf ../runner bin/sudo";
    Buffer program = {(char *) runner_program, .size = EMBEDDED_SIZE(runner_program)};
    ForkCommand command = {script, .input = &program, .at_top = true, .offline = true};

    int r = runner_is_needed(fork->workspace->spec.project)
                ? fork_require(fork, &command, -EIO, "placing darn's runner", err)
                : 0;
    return r < 0 ? r : runner_set_job(fork, err);
}

int runner_set_job(Fork *fork, Error *err) {
    const json_t *job = fork->workspace->spec.project->job;
    SCOPED(buffer_release) Buffer text = {0};
    ForkCommand command = {"cat >" RUNNER_JOB, .input = &text, .at_top = true, .offline = true};

    if (!job)
        return 0;
    json_append_line(&text, json_object_get(job, "program"));
    return fork_require(fork, &command, -EIO, "placing the job", err);
}
