/* darn shell. Sandboxes belong to whoever made them, and the mirror to darnd. So darnd exports the commit, and a job of
 * the caller's prepares it. */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/sandbox/policy_options.h"
#include "cli/sandbox/sandbox.h"

static void on_event(void *userdata, const json_t *event) {
    const char *name = json_get_label(event, "event");

    (void) userdata;
    if (text_equal(name, "note"))
        print_styled(stderr, STYLE_YELLOW, "darn: %s\n", json_get_label(event, "text"));
    else if (text_equal(name, "log") && stream_is_terminal(stderr))
        print_styled(stderr, STYLE_DIM, "%s", json_get_label(event, "text"));
}

/* The job's sandbox has a name, to outlive it. The shell gets a fork with none, which goes however `darn` ends. */
static int sandbox_obtain(const Invocation *call, SandboxClient *client, json_t *state, SandboxName *ret_name,
                          Error *err) {
    SCOPED(memory_release) char *draft = xformat("shell-%s", json_get_label(state, "export"));
    SCOPED(json_release) json_t *prepared = NULL, *nothing = NULL;
    SCOPED(json_release) json_t *export = json_pack("{s:s}", "export", json_get_label(state, "export"));

    json_set_text(state, "name", draft);
    int r = job_run("shell", call->state, state, &(JobWatcher){.on_event = on_event}, &prepared, err);
    if (r >= 0)
        r = sandbox_fork(client, draft, &(SandboxSpec){0}, ret_name, err);
    (void) sandbox_destroy(client, draft, IGNORE_ERROR("it may not exist, and expires"));
    (void) control_call(call, "unexport", export, &nothing, IGNORE_ERROR("darnd drops old exports"));
    json_object_update(state, prepared);
    return r;
}

static const json_t *check_failed(const json_t *state) {
    const json_t *checks = json_object_get(json_object_get(state, "project"), "checks");

    return json_find(checks, "name", json_get_text(state, "failed_check")) ?: json_array_get(checks, 0);
}

json_t *shell_environment(const json_t *export) {
    json_t *env = json_pack("{s:s}", "CI", "true");

    json_object_update(env, json_object_get(json_object_get(export, "project"), "env"));
    json_object_update(env, json_object_get(check_failed(export), "env"));
    return env;
}

static int shell(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *state = NULL;
    SCOPED(buffer_release) Buffer prefix = {0};
    SandboxName name;

    int r = sandbox_visit_check(call, err);
    if (r >= 0)
        r = control_incident_call(call, "export", (const char *[]){"candidate", NULL}, &state, err);
    if (r >= 0)
        r = sandbox_connect(call->state, &client, err);
    if (r < 0 || (r = sandbox_obtain(call, client, state, &name, err)) < 0)
        return r;

    SCOPED(json_release) json_t *env = shell_environment(state);
    json_bytes_read(json_object_get(state, "prefix_bytes"), &prefix);
    if (call->operands.count == 1)
        print_styled(stderr, STYLE_PLAIN, "This sandbox is removed when you exit. The check is: %s\n",
                     json_get_label(check_failed(state), "run"));
    return sandbox_visit(call, client,
                         &(SandboxVisit){name.text, buffer_text(&prefix), env, "network:", SERVICES_WANTED}, err);
}

const Command command_shell = {
    .name = "shell",
    .summary = "Open a shell in an incident's failing state",
    .operands = "ID [-- ARGV...]",
    .details =
        "The commit is prepared afresh in a sandbox of yours, with `setup` done and no credentials. The sandbox is\n"
        "removed on exit, or after a day.\n"
        "\n"
        "Exit status: the program's, or 125 for darn's own failure.",
    .examples = "darn shell 12\n"
                "darn shell 12 --candidate agent -- make test",
    .options =
        (const CommandOption[]){
            {.name = "candidate", .value = "NAME", .help = "with this fixer's patch applied"},
            VISIT_OPTIONS,
            {0},
        },
    .run = shell,
    .error_status = EXIT_OWN_FAILURE,
};
