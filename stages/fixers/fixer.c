#include "stages/fixers/fixer.h"

#include "base/text.h"

extern const Fixer fixer_command, fixer_format, fixer_lint, fixer_own_edits, fixer_scripts, fixer_expect,
    fixer_dependency, fixer_revert, fixer_replay, fixer_merge, fixer_agent, fixer_claude_code, fixer_codex;

static const Fixer *const fixers[] = {&fixer_command, &fixer_format, &fixer_lint,       &fixer_own_edits,
                                      &fixer_scripts, &fixer_expect, &fixer_dependency, &fixer_replay,
                                      &fixer_merge,   &fixer_revert, &fixer_agent,      &fixer_claude_code,
                                      &fixer_codex};

const Fixer *fixer_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(fixers); i++)
        if (text_equal(fixers[i]->kind.name, name))
            return fixers[i];
    return NULL;
}

const ConfigKind *fixer_kind_at(size_t index) {
    return index < COUNT_OF(fixers) ? &fixers[index]->kind : NULL;
}

void attempt_note_run(Attempt *attempt, const char *label, const ForkRun *run) {
    if (fork_run_passed(run))
        return;
    SCOPED(memory_release) char *how = fork_run_describe(attempt->fork, run);
    if (run->result.end == SANDBOX_EXITED)
        verification_set(&attempt->end, VERDICT_EMPTY, "%s changed nothing, and %s", label, how);
    else
        verification_set(&attempt->end, verdict_of_end(run->result.end), "%s %s", label, how);
}

int attempt_try(Attempt *attempt, const Patch *patch, const Trial **ret_trial, Error *err) {
    return trials_run(attempt->trials, attempt->fork->repo, patch, json_get_label(attempt->options, "name"), ret_trial,
                      err);
}
