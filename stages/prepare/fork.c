#include "stages/prepare/fork.h"

#include <stdio.h>

#include "base/quantity.h"
#include "base/text.h"
#include "git/ignore.h"
#include "stages/ci/runner/runner.h"
#include "stages/common/capture.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/pattern.h"
#include "stages/common/timing.h"
#include "stages/prepare/network.h"
#include "stages/prepare/workspace.h"

#define DEFAULT_TIMEOUT_USEC (10 * USEC_PER_MINUTE)
enum { TRAILER_LIMIT = 40 };

/* Through two pipes, the output would be mixed in another order each time. */
#define SHELL "exec /bin/sh -c \"$@\" 2>&1"
/* An empty cache that no other run will read only slows the compiler down. */
#define NO_CCACHE                                                                                                      \
    "[ -z \"$CCACHE_NODIRECT\" ] || [ -d \"${CCACHE_DIR:-$HOME/.cache/ccache}\" ] || export CCACHE_DISABLE=1; "

static int sandbox_make(Fork *fork, const char *parent, Error *err) {
    const Policy *policy = &fork->workspace->policy;
    /* A warm base has the runtime of trusted work. */
    SCOPED(json_release) json_t *runtime = json_pack("{s:O*}", "runtime", json_object_get(policy->json, "runtime"));
    SandboxSpec fresh = {.root = fork->workspace->root, .policy = policy->json};

    return parent ? sandbox_fork(fork->client, parent, &(SandboxSpec){.policy = runtime}, &fork->name, err)
                  : toolchains_create_sandbox(&policy->toolchains, fork->client, &fresh, &fork->name, err);
}

int fork_open(const Workspace *workspace, const char *parent, Fork *ret_fork, Error *err) {
    Fork *fork = ret_fork;

    *fork = (Fork){.workspace = workspace};
    int r = interrupt_check(err);
    if (r >= 0)
        r = repo_open(repo_path(workspace->spec.repo), &fork->repo, err);
    if (r >= 0)
        r = sandbox_connect(workspace->spec.state, &fork->client, err);
    if (r >= 0)
        r = sandbox_make(fork, parent, err);
    if (r < 0)
        return error_add(err, r, "cannot make a sandbox");
    return interrupt_track(fork->name.text, err);
}

void fork_release(Fork *fork) {
    gateway_release(&fork->gateway);
    usage_record(&fork->usage);
    if (*fork->name.text)
        interrupt_forget(fork->name.text);
    sandbox_client_release(&fork->client);
    repo_release(&fork->repo);
    *fork = (Fork){0};
}

static uint64_t timeout_of(const Fork *fork) {
    return fork->workspace->spec.project->timeout_usec ?: DEFAULT_TIMEOUT_USEC;
}

static void env_build(const Project *project, const json_t *own, Strings *out) {
    SCOPED(json_release) json_t *merged = json_pack("{s:s}", "CI", "true");
    const json_t *layers[] = {project->env, own};

    for (size_t i = 0; i < COUNT_OF(layers); i++)
        FOR_EACH_PAIR (key, value, layers[i])
            json_set_text(merged, key, json_string_value(value));
    FOR_EACH_PAIR (key, value, merged)
        strings_adopt(out, xformat("%s=%s", key, json_get_label(merged, key)));
}

bool fork_may_route(const Fork *fork) {
    return fork->workspace->origin != ORIGIN_UNTRUSTED || fork->workspace->spec.project->untrusted_routes;
}

static int gateway_open(Fork *fork, Strings *env, Error *err) {
    const Project *project = fork->workspace->spec.project;
    SCOPED(json_release) json_t *registries = fork->gateway ? NULL : network_registries(project, fork_may_route(fork));
    GatewaySpec spec = {
        .allow = project->network,
        .routes = fork->routes,
        .registries = registries,
        .remedy = project_is_configured(project) ? "network:" : "--allow",
    };

    if (json_array_size(fork->routes) > 0 && !fork_may_route(fork))
        return error_set(err, -EPERM,
                         "untrusted code gets no credential route, unless the project has `untrusted_routes: true`");
    int r = fork->gateway ? 0 : gateway_start(fork->client, fork->name.text, &spec, &fork->gateway, err);
    if (r < 0)
        return error_add(err, r, "cannot start the gateway");
    /* CI has no proxy, and the tests of an HTTP client notice one. */
    if (!(project->job || project->detected) || !gateway_is_transparent(fork->gateway))
        gateway_environment(fork->gateway, env);
    return 0;
}

/* Denials follow the command's own output, so that people and fixers both see them. */
static int gateway_settle(Fork *fork, const char *part, ForkRun *run, Error *err) {
    SCOPED(json_release) json_t *report = NULL;
    SCOPED(buffer_release) Buffer lines = {0};

    int r = gateway_report(fork->gateway, &report, err);
    if (r < 0)
        return r;
    fork->usage.network_bytes += (uint64_t) (json_get_int(report, "sent") + json_get_int(report, "received"));
    FOR_EACH_ITEM (denial, json_object_get(report, "denials")) {
        if (lines.size == 0)
            snprintf(run->denial, sizeof run->denial, "%s", json_get_label(denial, "message"));
        buffer_printf(&lines, "%s\n", json_get_label(denial, "message"));
    }
    if (lines.size == 0)
        return 0;
    if (part)
        job_log(part, lines.data, lines.size);
    buffer_printf(&run->log, "%s%s", run->log.size > 0 && run->log.data[run->log.size - 1] != '\n' ? "\n" : "",
                  lines.data);
    run->denials_size = lines.size;
    return 0;
}

bool runner_is_needed(const Project *project) {
    return project->job || match_text("\\bsudo\\b", project->setup);
}

/* Adds the words that lead up to the shell, and returns whether they start as root. In a container, CI's user is root.
 */
static bool runner_lead(const Workspace *workspace, const ForkCommand *command, Strings *argv, Strings *env) {
    const Project *project = workspace->spec.project;
    bool stays_root = workspace->has_root && json_object_get(project->job, "image");
    bool runs = !command->at_top && runner_is_needed(project);
    const char *words =
        stays_root || !workspace->has_root ? RUNNER_PROGRAM " exec" : RUNNER_PROGRAM " serve " RUNNER_PROGRAM " exec";

    if (runs)
        strings_split(argv, words, strlen(words), ' ');
    /* With this, git takes the sandbox's user for the owner that the project should have. */
    if (stays_root)
        strings_add(env, "SUDO_UID=1000");
    return stays_root || (runs && workspace->has_root);
}

/* Removes the runner's line before each step, and returns where the last one was. */
static size_t step_marks_remove(Buffer *log) {
    SCOPED(buffer_release) Buffer marked = MOVE(*log);
    const char *at = buffer_text(&marked), *end = at + marked.size, *mark;
    size_t last = 0;

    for (; (mark = memmem(at, (size_t) (end - at), RUNNER_STEP, strlen(RUNNER_STEP))); last = log->size) {
        buffer_append(log, at, (size_t) (mark - at));
        at = strchrnul(mark, '\n');
        at += at < end;
    }
    buffer_append(log, at, (size_t) (end - at));
    return last;
}

/* Moves the runner's last line out of the log. */
static void step_take(ForkRun *run) {
    char *last = NULL;

    for (char *at = run->log.data, *end = at + run->log.size;
         at && (at = memmem(at, (size_t) (end - at), "\n" RUNNER_FAILED, sizeof RUNNER_FAILED)); at++)
        last = at;
    SCOPED(memory_release) char *line = last ? text_printable(last + 1, strcspn(last + 1, "\n"), false) : NULL;
    Match match;
    if (!line ||
        !MATCHES("^" RUNNER_FAILED "(.{1,180}:\\d{1,9})(" RUNNER_PREPARES ")?(" RUNNER_SECRET ")?$", line, &match))
        return;
    run->step = (FailedStep){.prepares = *match.group[2], .secret = *match.group[3]};
    snprintf(run->step.place, sizeof run->step.place, "%.190s", match.group[1]);
    run->log.size = (size_t) (last - run->log.data);
    *last = '\0';
}

int fork_run(Fork *fork, const ForkCommand *command, ForkRun *ret_run, Error *err) {
    const Workspace *workspace = fork->workspace;
    SCOPED(strings_release) Strings argv = {0}, env = {0};
    Capture capture = {.part = command->part};

    env_build(workspace->spec.project, command->env, &env);
    bool as_root = runner_lead(workspace, command, &argv, &env);
    if (command->wrapper)
        strings_extend(&argv, command->wrapper);
    const char *shell[] = {"/bin/sh", "-c", command->is_setup || command->fills_caches ? SHELL : NO_CCACHE SHELL, "sh"};
    for (size_t i = 0; i < COUNT_OF(shell); i++)
        strings_add(&argv, shell[i]);
    strings_add(&argv, command->script);
    strings_add(&argv, "sh");
    for (const char *const *argument = command->arguments; argument && *argument; argument++)
        strings_add(&argv, *argument);
    int r = command->offline ? 0 : gateway_open(fork, &env, err);
    if (r < 0)
        return r;

    SandboxCommand request = {
        .argv = (const char *const *) argv.items,
        .env = (const char *const *) env.items,
        .directory = command->at_top || !*workspace->prefix ? NULL : workspace->prefix,
        .as_root = as_root,
        .timeout_usec = command->timeout_usec ?: timeout_of(fork),
        .input = command->input,
        .on_output = capture_write,
        .userdata = &capture,
        .services = command->services,
    };
    const char *timed = command->is_setup ? "setup" : command->part;
    timing_enter(timed);
    r = sandbox_exec(fork->client, fork->name.text, &request, &ret_run->result, err);
    timing_leave(timed);
    capture_finish(&capture, &ret_run->log);
    size_t step_start = workspace->spec.project->job ? step_marks_remove(&ret_run->log) : 0;
    if (workspace->spec.project->job && !fork_run_passed(ret_run))
        step_take(ret_run);
    ret_run->step.start = step_start < ret_run->log.size ? step_start : ret_run->log.size;
    if (interrupt_check(err) < 0)
        return -EINTR;
    if (r >= 0) {
        const SandboxUsage *used = &ret_run->result.usage;
        fork->usage = (Usage){used->cpu_usec, used->peak_memory, used->disk_bytes, fork->usage.network_bytes};
    }
    if (r >= 0 && !command->offline)
        r = gateway_settle(fork, command->part, ret_run, err);
    return r < 0 ? error_add(err, r, "the sandbox failed") : 0;
}

void fork_run_release(ForkRun *run) {
    buffer_release(&run->log);
    *run = (ForkRun){0};
}

bool fork_run_passed(const ForkRun *run) {
    return run->result.end == SANDBOX_EXITED && run->result.status == 0;
}

/* Advice, totals and a package manager's own report of the failure come last, and say nothing of it. */
static char *last_line_of_substance(const char *text, size_t size) {
    for (int passed = 0;; passed++) {
        char *line = text_last_line(text, size);
        while (size > 0 && strchr(" \r\n", text[size - 1]))
            size--;
        const char *before = memrchr(text, '\n', size);
        if (!before || passed == TRAILER_LIMIT ||
            !MATCHES(
                "ELIFECYCLE|^npm (?:ERR!|error)(?: A complete log| 404 (?:Note|tarball)| 404 *$| *$| "
                "+/\\S+\\.log$)|^\\[\\*\\] \\d+ fixable|^No fixes available|^ *evaluation failed :\\(|^Node\\.js "
                "v\\d|^FAIL$|"
                "^Use \"--rerun-failed|^Output from these tests|^Errors while running CTest|^ *(?:Duration|Start at)  |"
                "\\.{3}(?:\\(no files to check\\))?(?:Passed|Skipped)$",
                line, NULL))
            return line;
        free(line);
        size = (size_t) (before - text);
    }
}

/* A build's last line is make's own, a caret, a total or the end of a diff, which says less than the first error. */
static char *telling_line(const ForkRun *run) {
    const char *text = buffer_text(&run->log) + run->step.start;
    const char *error = strstr(text, ": error: ") ?: strstr(text, "Diff in /");
    SCOPED(memory_release)
    char *last = last_line_of_substance(text, run->log.size - run->step.start - run->denials_size);

    if (!error ||
        (*error == ':' &&
         !MATCHES(": \\*\\*\\* \\[|^[ |]*[~^][ ~^]*$|^ +\\d* \\| |^(?:Found )?\\d+ (?:warning|error)s? |^cc1\\w*: ",
                  last, NULL)))
        return MOVE(last);
    return text_last_line(text, (size_t) (strchrnul(error, '\n') - text));
}

/* The last line names the service, and the one before it is the service's own last word. */
static char *service_failure_describe(const ForkRun *run) {
    const char *text = buffer_text(&run->log);
    size_t size = run->log.size - run->denials_size;
    const char *before = size > 1 ? memrchr(text, '\n', size - 1) : NULL;
    SCOPED(memory_release) char *why = text_last_line(text, size);
    SCOPED(memory_release) char *word = text_last_line(text, before ? (size_t) (before - text) : 0);

    return xformat("was not run: %s%s%s", text_after(why, "darn: ") ?: why, *word ? ": " : "", word);
}

static char *end_describe(const Fork *fork, const ForkRun *run) {
    switch (run->result.end) {
    case SANDBOX_TIMEOUT:
        return xformat("timed out after %s", duration_text(timeout_of(fork)).text);
    case SANDBOX_OOM:
        return xstrdup("ran out of memory");
    case SANDBOX_DISK_FULL:
        return xstrdup("ran out of disk space");
    case SANDBOX_PIDS:
        return xstrdup("reached the limit on processes");
    case SANDBOX_OUTPUT:
        return xstrdup("wrote more output than the limit allows");
    case SANDBOX_EXPIRED:
        return xstrdup("outlived its sandbox's time to live");
    case SANDBOX_SERVICE:
        return service_failure_describe(run);
    case SANDBOX_EXITED:
        break;
    }
    SCOPED(memory_release) char *line = telling_line(run);
    return xformat("exited %d%s%s%s%s", run->result.status, *run->step.place ? " at " : "", run->step.place,
                   *line ? ": " : "", line + strspn(line, " "));
}

char *fork_run_describe(const Fork *fork, const ForkRun *run) {
    SCOPED(memory_release) char *end = end_describe(fork, run);
    return *run->denial ? xformat("%s (%s)", end, run->denial) : MOVE(end);
}

int fork_require(Fork *fork, const ForkCommand *command, int code, const char *what, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};

    int r = fork_run(fork, command, &run, err);
    if (r < 0 || fork_run_passed(&run))
        return r;
    SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
    return error_set(err, code, "%s %s", what, how);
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
