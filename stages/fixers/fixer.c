#include "stages/fixers/fixer.h"

#include <sys/param.h>

#include "base/quantity.h"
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

int fork_write(Fork *fork, const PatchFile *files, size_t count, Error *err) {
    SCOPED(sandbox_upload_release) SandboxUpload *upload = NULL;

    int r = sandbox_upload_begin(fork->client, fork->name.text, &upload, err);
    for (size_t i = 0; r >= 0 && i < count; i++)
        r = sandbox_upload_entry(upload, files[i].path, files[i].after.mode, buffer_text(&files[i].after.content),
                                 files[i].after.content.size, err);
    return r < 0 ? r : sandbox_upload_finish(upload, err);
}

typedef struct Collector {
    Buffer *out;
    size_t room;
    bool cut;
} Collector;

static void collector_write(void *userdata, int fd, const char *data, size_t size) {
    Collector *collector = userdata;
    size_t taken = MIN(size, collector->room);

    if (fd != STDOUT_FILENO)
        return;
    buffer_append(collector->out, data, taken);
    collector->room -= taken;
    collector->cut |= taken < size;
}

int fork_output(Fork *fork, const char *script, size_t limit, Buffer *out, Error *err) {
    SCOPED(memory_release) char *bounded = xformat("{ %s\n} | head -c %zu", script, limit + 1);
    Collector collector = {.out = out, .room = limit};
    SandboxResult result;
    SandboxCommand command = {
        .argv = (const char *[]){"/bin/sh", "-c", bounded, NULL},
        .timeout_usec = USEC_PER_MINUTE,
        .on_output = collector_write,
        .userdata = &collector,
    };

    int r = sandbox_exec(fork->client, fork->name.text, &command, &result, err);
    return r < 0 ? error_add(err, r, "the sandbox failed") : collector.cut || result.end != SANDBOX_EXITED;
}
