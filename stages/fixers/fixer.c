#include "stages/fixers/fixer.h"

#include "base/text.h"

extern const Fixer fixer_command, fixer_format, fixer_lint, fixer_dependency, fixer_revert, fixer_replay, fixer_merge,
    fixer_agent, fixer_claude_code, fixer_codex;

static const Fixer *const fixers[] = {&fixer_command, &fixer_format, &fixer_lint,  &fixer_dependency,  &fixer_replay,
                                      &fixer_merge,   &fixer_revert, &fixer_agent, &fixer_claude_code, &fixer_codex};

const Fixer *fixer_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(fixers); i++)
        if (text_equal(fixers[i]->kind.name, name))
            return fixers[i];
    return NULL;
}

const ConfigKind *fixer_kind_at(size_t index) {
    return index < COUNT_OF(fixers) ? &fixers[index]->kind : NULL;
}

int attempt_run(Attempt *attempt, const char *label, ForkCommand command, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};

    command.part = attempt->part;
    int r = fork_run(attempt->fork, &command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r < 0 ? r : 1;
    SCOPED(memory_release) char *how = fork_run_describe(attempt->fork, &run);
    if (run.result.end != SANDBOX_EXITED) {
        verification_set(&attempt->end, verdict_of_end(run.result.end), "%s %s", label, how);
        return 0;
    }
    verification_set(&attempt->end, VERDICT_EMPTY, "%s changed nothing, and %s", label, how);
    return 1;
}
