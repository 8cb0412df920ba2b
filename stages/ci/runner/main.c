#include "base/fs.h"
#include "base/text.h"
#include "stages/ci/runner/runner.h"

#define STATE_FILE RUNNER_FOLDER "/state.json"

/* A patch makes a new commit, which then stands wherever CI gives the commit's id. */
static void commit_renew(json_t **program) {
    SCOPED(memory_release)
    char *head = command_output((char *[]){"/bin/sh", "-c", "git rev-parse HEAD 2>/dev/null", NULL});
    SCOPED(memory_release) char *text = json_dumps(*program, JSON_COMPACT);
    const char *old = json_get_label(*program, "commit");
    size_t size = strlen(old);

    if (size == 0 || strspn(head, "0123456789abcdef") != size)
        return;
    for (char *at = text; (at = strstr(at, old)); at += size)
        memcpy(at, head, size);
    json_decref(*program);
    *program = json_loads(text, 0, NULL);
}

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
    commit_renew(&program);
    size_t division = (size_t) json_get_int(program, "setup_steps");
    if (!text_equal(mode, "setup"))
        return program_run(program, state, whole ? 0 : division, SIZE_MAX);
    int status = program_run(program, state, 0, division);
    return json_dump_file(state, STATE_FILE, 0) < 0 ? status ?: RUNNER_BROKEN : status;
}
