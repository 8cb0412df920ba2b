/* The tool try. Its forks have no names, so they go with their connections however the call ends. */

#include "base/text.h"
#include "cli/mcp/tool.h"
#include "sandbox/source.h"
#include "words/view.h"

enum { TRY_WIDTH = CANCEL_CONNECTION_LIMIT, COMMAND_SHOWN = 256 };

typedef struct Comparison {
    ToolCall *call;
    const json_t *policy;
    Strings keep_names; /* For the service, one for each command; empty if none is kept. */
    json_t *candidates;
    _Atomic size_t next, ended;
} Comparison;

static void comparison_release(Comparison *comparison) {
    strings_release(&comparison->keep_names);
    json_release(&comparison->candidates);
}

static void on_output(void *userdata, int fd, const char *data, size_t size) {
    (void) fd;
    clip_add(userdata, data, size);
}

/* Returns 1 if it passed. The candidate keeps the log of its last step. */
static int step_run(ToolCall *call, const char *fork, const char *step, const char *script, json_t *candidate,
                    Error *err) {
    SCOPED(clip_release) Clip log = {.limit = (size_t) json_get_int(call->arguments, "max_bytes")};
    SCOPED(sandbox_run_release) SandboxRun run = {0};
    SandboxCommand command = {.on_output = on_output, .userdata = &log, .services = SERVICES_WANTED};
    int64_t earlier_msec = json_get_int(candidate, "duration_msec");

    int r = tool_script_run(call, fork, script, command, &run, err);
    if (r < 0)
        return r;
    json_object_update_new(candidate, sandbox_run_document(&run));
    json_set_int(candidate, "duration_msec", earlier_msec + json_get_int(candidate, "duration_msec"));
    json_set_text(candidate, "step", step);
    json_object_set_new(candidate, "log", clip_text(&log, NULL));
    return run.result.status == 0;
}

/* The change is read before the check, so it holds none of the check's output. Returns 1 if it passed. */
static int steps_run(const Comparison *comparison, const char *fork, const char *script, json_t *candidate,
                     Error *err) {
    ToolCall *call = comparison->call;
    const char *check = json_get_text(call->arguments, "check");
    SCOPED(json_release) json_t *change = NULL;

    int passed = step_run(call, fork, "command", script, candidate, err);
    /* Reading the change may take a copy of what filled the disk. */
    bool filled = text_equal(json_get_text(candidate, "verdict"), "disk-full");
    int r = passed >= 0 && !filled && source_of(call->sandbox) ? tool_change_read(call, fork, &change, err) : passed;
    if (r < 0)
        return r;
    json_object_update(candidate, change);
    return passed && check ? step_run(call, fork, "check", check, candidate, err) : passed;
}

static int candidate_try(Comparison *comparison, size_t index, json_t *candidate, Error *err) {
    ToolCall *call = comparison->call;
    const char *script = json_string_value(json_array_get(json_object_get(call->arguments, "commands"), index));
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *used = NULL;
    SandboxName fork;

    int r = cancel_check(err);
    if (r < 0 || (r = sandbox_connect(call->invocation->state, &client, err)) < 0)
        return r;
    r = sandbox_fork(client, json_get_label(call->sandbox, "name"), &(SandboxSpec){.policy = comparison->policy}, &fork,
                     err);
    if (r < 0)
        return r;
    call->spent.sandboxes++;
    r = steps_run(comparison, fork.text, script, candidate, err);
    if (sandbox_describe(client, fork.text, &used, IGNORE_ERROR("the fork may have expired")) >= 0) {
        SCOPED(json_release) json_t *document = profile_sandbox_document(call->profile, used);
        json_object_set(candidate, "usage", json_object_get(document, "usage"));
    }

    /* One that is kept is charged as any named sandbox is. */
    bool keeps = r > 0 && comparison->keep_names.count > 0;
    if (keeps && (r = sandbox_rename(client, fork.text, comparison->keep_names.items[index], false, err)) >= 0)
        json_object_set_new(candidate, "sandbox",
                            json_sprintf("%s-%zu", json_get_label(call->arguments, "keep"), index + 1));
    else
        spending_add(&call->spent, json_object_get(candidate, "usage"));
    return r;
}

static void *candidates_run(void *userdata) {
    Comparison *comparison = userdata;
    size_t count = json_array_size(comparison->candidates);

    for (size_t index; (index = comparison->next++) < count;) {
        json_t *candidate = json_array_get(comparison->candidates, index);
        Error err = {0};
        if (candidate_try(comparison, index, candidate, &err) < 0) {
            json_set_text(candidate, "verdict", "error");
            json_set_text(candidate, "reason", err.message);
        }
        SCOPED(memory_release) char *news = xformat("%zu of %zu have ended", ++comparison->ended, count);
        tool_progress(comparison->call, news, strlen(news));
    }
    return NULL;
}

static int keep_name_add(Comparison *comparison, const char *keep, size_t number, Error *err) {
    const ToolCall *call = comparison->call;
    SCOPED(memory_release) char *name = xformat("%s-%zu", keep, number);
    SCOPED(json_release) json_t *namesake = NULL;
    SandboxName full;

    int r = profile_full_name(call->profile, name, &full, err);
    if (r < 0)
        return r;
    if (sandbox_describe(call->client, full.text, &namesake, IGNORE_ERROR("none should exist")) >= 0)
        return error_set(err, -EEXIST, "there is a sandbox '%s' already: give another 'keep'", name);
    strings_add(&comparison->keep_names, full.text);
    return 0;
}

/* Returns how many forks may exist at once. Those that may be kept all need room; others share what there is. */
static int room_reserve(Comparison *comparison, Reservation *room, Error *err) {
    const char *keep = json_get_text(comparison->call->arguments, "keep");
    size_t count = json_array_size(comparison->candidates);
    SCOPED(strings_release) Strings slots = {0};

    for (size_t i = 0; keep && i < count; i++) {
        int r = keep_name_add(comparison, keep, i + 1, err);
        if (r < 0)
            return r;
    }
    if (keep)
        return account_reserve(comparison->call, &comparison->keep_names, count, room, err);
    for (size_t i = 0; i < count && i < TRY_WIDTH; i++)
        strings_adopt(&slots, xformat("try~%d~%zu", getpid(), i));
    return account_reserve(comparison->call, &slots, 1, room, err);
}

int tool_try(ToolCall *call, Error *err) {
    SCOPED(json_release) json_t *policy = json_object();
    SCOPED(comparison_release) Comparison comparison = {.call = call, .policy = policy, .candidates = json_array()};
    SCOPED(reservation_release) Reservation room = {0};
    pthread_t threads[TRY_WIDTH];
    int started = 0;

    FOR_EACH_ITEM (command, json_object_get(call->arguments, "commands"))
        json_array_append_new(comparison.candidates,
                              json_pack("{s:o}", "command", clip_document(command, COMMAND_SHOWN)));
    int r = profile_policy(call->profile, NULL, json_object_get(call->sandbox, "policy"), policy, err);
    if (r < 0 || (r = room_reserve(&comparison, &room, err)) < 0)
        return r;

    while (started < r && started < TRY_WIDTH &&
           pthread_create(&threads[started], NULL, candidates_run, &comparison) == 0)
        started++;
    if (started == 0)
        return error_set(err, -EAGAIN, "cannot start a thread");
    while (started > 0)
        pthread_join(threads[--started], NULL);
    int passed = (int) verdict_count(comparison.candidates, "passed");
    call->result = json_pack("{s:i, s:O}", "passed", passed, "candidates", comparison.candidates);
    return 0;
}
