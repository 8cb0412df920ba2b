#include "stages/fork.h"

#include "base/quantity.h"
#include "base/text.h"
#include "git/ignore.h"
#include "stages/capture.h"
#include "stages/interrupt.h"
#include "stages/workspace.h"

#define DEFAULT_TIMEOUT_USEC (10 * USEC_PER_MINUTE)

int fork_open(const Workspace *workspace, const char *parent, Fork *ret_fork, Error *err) {
    Fork *fork = ret_fork;

    *fork = (Fork){.workspace = workspace};
    int r = interrupt_check(err);
    if (r >= 0)
        r = repo_open(repo_path(workspace->spec.repo), &fork->repo, err);
    if (r >= 0)
        r = sandbox_connect(workspace->spec.state, &fork->client, err);
    if (r >= 0)
        r = parent ? sandbox_fork(fork->client, parent, &(SandboxSpec){0}, &fork->name, err)
                   : sandbox_create(fork->client, &(SandboxSpec){.root = workspace->root}, &fork->name, err);
    if (r < 0)
        return error_add(err, r, "cannot make a sandbox");
    return interrupt_track(fork->name.text, err);
}

void fork_release(Fork *fork) {
    if (*fork->name.text)
        interrupt_forget(fork->name.text);
    sandbox_client_release(&fork->client);
    repo_release(&fork->repo);
    *fork = (Fork){0};
}

static uint64_t timeout_of(const Fork *fork) {
    int64_t usec = json_get_int(fork->workspace->spec.project, "timeout");
    return usec > 0 ? (uint64_t) usec : DEFAULT_TIMEOUT_USEC;
}

static void env_build(const json_t *project, const json_t *own, Strings *out) {
    SCOPED(json_release) json_t *merged = json_pack("{s:s}", "CI", "true");
    const json_t *layers[] = {json_object_get(project, "env"), own};
    const char *key;
    json_t *value;

    for (size_t i = 0; i < COUNT_OF(layers); i++)
        json_object_foreach ((json_t *) layers[i], key, value)
            json_set_text(merged, key, json_string_value(value));
    json_object_foreach (merged, key, value)
        strings_adopt(out, xformat("%s=%s", key, json_get_label(merged, key)));
}

int fork_run(Fork *fork, const ForkCommand *command, ForkRun *ret_run, Error *err) {
    const Workspace *workspace = fork->workspace;
    SCOPED(strings_release) Strings argv = {0}, env = {0};
    Capture capture = {.part = command->part};

    strings_add(&argv, "/bin/sh");
    strings_add(&argv, "-c");
    strings_add(&argv, command->script);
    strings_add(&argv, "sh");
    for (const char *const *argument = command->arguments; argument && *argument; argument++)
        strings_add(&argv, *argument);
    env_build(workspace->spec.project, command->env, &env);

    SandboxCommand request = {
        .argv = (const char *const *) argv.items,
        .env = (const char *const *) env.items,
        .directory = command->at_top || !*workspace->prefix ? NULL : workspace->prefix,
        .timeout_usec = timeout_of(fork),
        .input = command->input,
        .on_output = capture_write,
        .userdata = &capture,
    };
    int r = sandbox_exec(fork->client, fork->name.text, &request, &ret_run->result, err);
    capture_finish(&capture, &ret_run->log);
    if (interrupt_check(err) < 0)
        return -EINTR;
    return r < 0 ? error_add(err, r, "the sandbox failed") : 0;
}

void fork_run_release(ForkRun *run) {
    buffer_release(&run->log);
}

bool fork_run_passed(const ForkRun *run) {
    return run->result.end == SANDBOX_EXITED && run->result.status == 0;
}

/* A build's last line is make's own, which says less than the compiler's first error. */
static char *telling_line(const Buffer *log) {
    const char *text = buffer_text(log), *error = strstr(text, ": error: ");
    SCOPED(memory_release) char *last = text_last_line(text, log->size);

    if (!error || !strstr(last, ": *** ["))
        return MOVE(last);
    return text_last_line(text, (size_t) (strchrnul(error, '\n') - text));
}

char *fork_run_describe(const Fork *fork, const ForkRun *run) {
    switch (run->result.end) {
    case SANDBOX_TIMEOUT:
        return xformat("timed out after %s", duration_text(timeout_of(fork)).text);
    case SANDBOX_OOM:
        return xstrdup("ran out of memory");
    case SANDBOX_DISK_FULL:
        return xstrdup("ran out of disk space");
    case SANDBOX_EXITED:
        break;
    }
    SCOPED(memory_release) char *line = telling_line(&run->log);
    return xformat("exited %d%s%s", run->result.status, *line ? ": " : "", line + strspn(line, " "));
}

int fork_drop_ignored(Fork *fork, Strings *paths, Error *err) {
    const WorkspaceSpec *spec = &fork->workspace->spec;
    const char *top = spec->checkout ? spec->checkout->top : NULL;

    return paths->count == 0 ? 0 : ignore_filter(fork->repo, &spec->commit, top, paths, err);
}

int fork_changes(Fork *fork, Strings *out_paths, Error *err) {
    int r = sandbox_changes(fork->client, fork->name.text, out_paths, err);
    if (r >= 0)
        r = fork_drop_ignored(fork, out_paths, err);
    strings_sort(out_paths);
    return r;
}
