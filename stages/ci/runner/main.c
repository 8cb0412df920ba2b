#include "base/fs.h"
#include "base/text.h"
#include "stages/ci/runner/runner.h"

#define STATE_FILE RUNNER_FOLDER "/state.json"

int main(int argc, char **argv) {
    SCOPED(json_release) json_t *program = NULL, *state = NULL;
    const char *mode = argc > 1 ? argv[1] : "";
    bool whole = text_equal(mode, "whole") && argc > 2;

    if (text_equal(path_name(argv[0]), "sudo"))
        return sudo_call(argv + 1);
    if (text_equal(mode, "serve") && argc > 2)
        return sudo_serve(argv + 2);

    program = json_load_file(whole ? argv[2] : RUNNER_JOB, 0, NULL);
    state = (whole || text_equal(mode, "setup") ? NULL : json_load_file(STATE_FILE, 0, NULL)) ?: state_new();
    if (text_equal(mode, "exec") && argc > 2) {
        program_enter(program, state);
        command_become(argv + 2);
    }
    if (!program || !(whole || TEXT_IS_ANY(mode, "setup", "check"))) {
        fputs("darn-ci: there is no job here, or no such mode\n", stderr);
        return RUNNER_BROKEN;
    }
    size_t division = (size_t) json_get_int(program, "setup_steps");
    if (!text_equal(mode, "setup"))
        return program_run(program, state, whole ? 0 : division, SIZE_MAX);
    int status = program_run(program, state, 0, division);
    return json_dump_file(state, STATE_FILE, 0) < 0 ? status ?: RUNNER_BROKEN : status;
}
