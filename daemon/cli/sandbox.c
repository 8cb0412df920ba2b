/* darn sandbox create, fork, hibernate, snapshot, rollback and rm */
#include "cli/sandbox.h"

#include "base/text.h"
#include "cli/commands.h"
#include "cli/fix_progress.h"
#include "cli/output.h"
#include "cli/policy_options.h"
#include "sandbox/source.h"

/* The service's refusal, as the error that gives its exit status. */
static int refusal(int r) {
    return r == -ENOENT || r == -EEXIST || r == -EBUSY || r == -EDQUOT ? COMMAND_FAILED : r == -EPERM ? -EINVAL : r;
}

int sandbox_name_check(const char *what, const char *name, Error *err) {
    if (text_is_name(name))
        return 0;
    return error_set(err, -EINVAL,
                     "'%.80s' cannot name a %s: use up to 64 letters, digits, '.', '_' and '-', starting with a "
                     "letter or digit",
                     name, what);
}

int sandbox_new_tag_check(const char *tag, Error *err) {
    if (text_equal(tag, SANDBOX_SOURCE_TAG))
        return error_set(err, -EINVAL, "the tag '" SANDBOX_SOURCE_TAG "' is kept for a sandbox as it was created");
    return sandbox_name_check("snapshot", tag, err);
}

static int sandbox_find(SandboxClient *client, const char *name, json_t **ret_sandbox, Error *err) {
    int r = sandbox_describe(client, name, ret_sandbox, err);
    if (r == -ENOENT)
        return error_set(err, COMMAND_FAILED, "there is no sandbox '%s'; `darn sandbox list` shows yours", name);
    return r;
}

int sandbox_operand_open(const Invocation *call, SandboxClient **ret_client, json_t **ret_sandbox, Error *err) {
    const char *name = invocation_operand(call, 0);

    int r = sandbox_name_check("sandbox", name, err);
    if (r >= 0)
        r = sandbox_connect(call->state, ret_client, err);
    return r < 0 ? r : sandbox_find(*ret_client, name, ret_sandbox, err);
}

int sandbox_traffic_store(SandboxClient *client, const json_t *sandbox, int64_t bytes, Error *err) {
    json_t *traffic =
        json_pack("{s:O, s:I}", "of", json_object_get(sandbox, "created_usec"), "bytes", (json_int_t) bytes);
    return source_label_set(client, json_get_label(sandbox, "name"), "traffic", traffic, err);
}

int sandbox_return(SandboxClient *client, const json_t *sandbox, const char *tag, Error *err) {
    int r = sandbox_rollback(client, json_get_label(sandbox, "name"), tag, err);
    if (r >= 0 && sandbox_traffic(sandbox) > 0)
        (void) sandbox_traffic_store(client, sandbox, sandbox_traffic(sandbox), &(Error){0});
    return r;
}

/* Prints the sandbox for --json, and otherwise the line. */
static int conclude(const Invocation *call, SandboxClient *client, const char *name, const char *line, Error *err) {
    SCOPED(json_release) json_t *sandbox = NULL, *document = NULL;

    if (!call->json) {
        print_styled(stdout, STYLE_PLAIN, "%s\n", line);
        return EXIT_DONE;
    }
    int r = sandbox_find(client, name, &sandbox, err);
    if (r < 0)
        return r;
    print_json(document = sandbox_document(sandbox));
    return EXIT_DONE;
}

static int create(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *spec = json_object(), *result = NULL;
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(progress_release) Progress progress = {0};
    const char *name = invocation_operand(call, 0), *from = invocation_value(call, "from");

    int r = sandbox_name_check("sandbox", name, err);
    if (r >= 0)
        r = policy_options_read(call, spec, err);
    if (r >= 0)
        r = service_options_read(call, spec, err);
    if (r >= 0 && from)
        r = option_directory(from, spec, err);
    if (r < 0)
        return r;
    json_set_text(spec, "name", name);
    JobWatcher watcher = progress_start(&progress, false);
    r = job_run("sandbox-create", call->state, spec, &watcher, &result, err);
    progress_erase(&progress);
    if (r >= 0 && json_array_size(json_object_get(result, "services")) > 0 &&
        (r = sandbox_connect(call->state, &client, err)) >= 0 &&
        (r = sandbox_services_bring_up(call, client, name, err)) >= 0) {
        json_release(&result);
        r = sandbox_find(client, name, &result, err);
    }
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *document = sandbox_document(result);
    SCOPED(memory_release) char *services = sandbox_services_text(document);
    if (call->json)
        print_json(document);
    else
        print_styled(stdout, STYLE_PLAIN, "Created %s %s %s%s%s. For a shell in it: darn sandbox exec %s\n", name,
                     from ? "from" : "with an empty", json_get_label(result, "root"), *services ? ", with " : "",
                     services, name);
    return EXIT_DONE;
}

static int fork_policy_read(const Invocation *call, json_t *policy, Error *err) {
    int r = policy_options_read(call, policy, err);
    if (r >= 0 && invocation_has(call, "allow") && invocation_has(call, "offline"))
        return error_set(err, -EINVAL, "give --allow or --offline, not both");
    if (invocation_has(call, "offline"))
        json_object_set_new(policy, "network", json_array());
    if (json_object_get(policy, "allow"))
        json_object_set(policy, "network", json_object_get(policy, "allow"));
    json_object_del(policy, "allow");
    return r;
}

static int fork_live(const Invocation *call, SandboxClient *client, SandboxSpec spec, Error *err) {
    SCOPED(json_release) json_t *fork = NULL, *document = NULL;
    const char *name = invocation_operand(call, 0);
    Error why = {0};

    spec.live = true;
    int r = sandbox_fork(client, name, &spec, NULL, &why);
    spec.live = false;
    if (r < 0 && r != -ENOENT && r != -EEXIST && invocation_has(call, "fallback"))
        r = sandbox_fork(client, name, &spec, NULL, err);
    else if (r < 0)
        (void) error_set(err, r, "cannot fork '%s' live: %s", name, why.message);
    if ((r = refusal(r)) < 0 || (r = sandbox_find(client, spec.name, &fork, err)) < 0)
        return r;

    bool has_processes = json_get_bool(fork, "running");
    if (json_array_size(json_object_get(fork, "services")) > 0) {
        json_release(&fork);
        if ((r = sandbox_services_bring_up(call, client, spec.name, err)) < 0 ||
            (r = sandbox_find(client, spec.name, &fork, err)) < 0)
            return r;
    }

    document = sandbox_document(fork);
    json_object_set_new(document, "live", json_boolean(why.code == 0));
    json_object_set_new(document, "not_live_why", why.code == 0 ? json_null() : json_text(why.message));
    if (call->json)
        print_json(document);
    else if (why.code != 0)
        print_styled(stdout, STYLE_YELLOW, "Forked %s as %s without its processes: %s.\n", name, spec.name,
                     why.message);
    else
        print_styled(stdout, STYLE_PLAIN, "Forked %s as %s%s.\n", name, spec.name,
                     has_processes ? ", with its processes" : "; it had no processes to carry over");
    return EXIT_DONE;
}

static int fork_named(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *parent = NULL, *policy = json_object();
    const char *name = invocation_operand(call, 0), *child = invocation_operand(call, 1);
    SCOPED(memory_release) char *line = xformat("Forked %s as %s.", name, child);

    int r = sandbox_name_check("sandbox", child, err);
    if (r >= 0 && invocation_has(call, "fallback") && !invocation_has(call, "live"))
        return error_set(err, -EINVAL, "--fallback goes with --live");
    if (r >= 0)
        r = fork_policy_read(call, policy, err);
    if (r >= 0)
        r = sandbox_operand_open(call, &client, &parent, err);
    if (r >= 0 && invocation_has(call, "live"))
        return fork_live(call, client, (SandboxSpec){.name = child, .policy = policy}, err);
    if (r >= 0)
        r = refusal(sandbox_fork(client, name, &(SandboxSpec){.name = child, .policy = policy}, NULL, err));
    if (r >= 0 && json_array_size(json_object_get(parent, "services")) > 0)
        r = sandbox_services_bring_up(call, client, child, err);
    return r < 0 ? r : conclude(call, client, child, line, err);
}

static int hibernate(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *before = NULL, *after = NULL;
    SCOPED(memory_release) char *line = NULL;
    const char *name = invocation_operand(call, 0);
    bool discard = invocation_has(call, "discard");

    int r = sandbox_operand_open(call, &client, &before, err);
    if (r < 0 || (r = refusal(sandbox_hibernate(client, name, discard, err))) < 0 ||
        (r = sandbox_find(client, name, &after, err)) < 0)
        return r;
    bool applies = text_equal(json_get_text(discard ? before : after, "state"), "hibernated");
    if (discard)
        line = applies ? xformat("Gave up the processes of %s. Its files stay.", name)
                       : xformat("%s does not hibernate, so there is nothing to give up.", name);
    else
        line = applies ? xformat("%s hibernates. Its next command wakes it.", name)
                       : xformat("%s has no processes, so there is nothing to hibernate.", name);
    return conclude(call, client, name, line, err);
}

static int snapshot(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *sandbox = NULL;
    const char *name = invocation_operand(call, 0), *tag = invocation_operand(call, 1);
    bool removes = invocation_has(call, "delete");
    SCOPED(memory_release) char *line = xformat("%s the snapshot %s of %s.", removes ? "Deleted" : "Took", tag, name);

    int r = sandbox_new_tag_check(tag, err);
    if (r >= 0)
        r = sandbox_operand_open(call, &client, &sandbox, err);
    if (r >= 0)
        r = refusal(removes ? sandbox_untag(client, name, tag, err) : sandbox_snapshot(client, name, tag, err));
    return r < 0 ? r : conclude(call, client, name, line, err);
}

static int rollback(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *sandbox = NULL;
    const char *name = invocation_operand(call, 0), *tag = invocation_operand(call, 1);
    SCOPED(memory_release) char *line = xformat("Rolled %s back to %s.", name, tag);

    int r = sandbox_name_check("snapshot", tag, err);
    if (r >= 0)
        r = sandbox_operand_open(call, &client, &sandbox, err);
    if (r >= 0)
        r = refusal(sandbox_return(client, sandbox, tag, err));
    return r < 0 ? r : conclude(call, client, name, line, err);
}

/* One wrong name removes none. */
static int remove_named(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *document = json_pack("{s:o}", "removed", json_from_strings(&call->operands));
    SCOPED(memory_release) char *names = strings_join(&call->operands, ", ");
    int r = 0;

    for (size_t i = 0; r >= 0 && i < call->operands.count; i++)
        r = sandbox_name_check("sandbox", invocation_operand(call, i), err);
    if (r < 0 || (r = sandbox_connect(call->state, &client, err)) < 0)
        return r;
    for (size_t i = 0; r >= 0 && !invocation_has(call, "force") && i < call->operands.count; i++) {
        SCOPED(json_release) json_t *sandbox = NULL;
        r = sandbox_find(client, invocation_operand(call, i), &sandbox, err);
    }
    for (size_t i = 0; r >= 0 && i < call->operands.count; i++)
        r = sandbox_destroy(client, invocation_operand(call, i), err);
    source_sweep(client, call->state);
    if (r < 0)
        return r;
    if (call->json)
        print_json(document);
    else
        printf("Removed %s.\n", names);
    return EXIT_DONE;
}

/* clang-format off */
#define TIME_OPTIONS \
    {.name = "ttl", .value = "TIME", .help = "remove it after this long, as in 1h"}, \
    {.name = "hibernate", .value = "TIME", .help = "move its processes to disk once they are idle this long"}
/* clang-format on */

#define NO_SERVICES_OPTION                                                                                             \
    { .name = "no-services", .help = "do not start its services yet" }

static const Command command_create = {
    .name = "create",
    .summary = "Make a sandbox, from a folder or empty",
    .operands = "NAME",
    .least = 1,
    .most = 1,
    .details = "With --from it holds a copy of DIR as it stands, at DIR's own path. Without, it holds an empty /work\n"
               "and has no source for diff and apply. It reaches only the hosts that you allow.",
    .examples = "darn sandbox create dev --from . --memory 2G --allow npm\n"
                "darn sandbox create scratch --ttl 1h\n"
                "darn sandbox create site --from . --service 'web:8000=python3 -m http.server'",
    .options =
        (const CommandOption[]){
            {.name = "from", .value = "DIR", .help = "the folder to copy, uncommitted work included"},
            TIME_OPTIONS,
            LIMIT_OPTIONS,
            SYSTEM_OPTIONS,
            {.name = "service",
             .value = "NAME[:PORT]=CMD",
             .repeats = true,
             .help = "a server to run, in place of those in .darn.yaml"},
            NO_SERVICES_OPTION,
            {0},
        },
    .run = create,
};

static const Command command_fork = {
    .name = "fork",
    .summary = "Copy a sandbox, with its installed packages",
    .operands = "NAME NEW",
    .least = 2,
    .most = 2,
    .details = "The fork has NAME's limits and hosts. Options can narrow them, and never widen them.\n"
               "NAME's processes are paused for the copy, and the fork starts its own services on that data.",
    .examples = "darn sandbox fork dev risky --memory 512M --offline\n"
                "darn sandbox fork dev twin --live",
    .options =
        (const CommandOption[]){
            {.name = "live", .help = "carry the processes and their memory over too, with CRIU 4"},
            {.name = "fallback", .help = "if --live cannot work, say why and fork the files alone"},
            TIME_OPTIONS,
            LIMIT_OPTIONS,
            {.name = "offline", .help = "allow no host"},
            NO_SERVICES_OPTION,
            {0},
        },
    .run = fork_named,
};

static const Command command_hibernate = {
    .name = "hibernate",
    .summary = "Move a sandbox's processes to disk until its next command",
    .operands = "NAME",
    .least = 1,
    .most = 1,
    .details = "It frees their memory, and they outlast a restart of darn-sandboxd. It needs CRIU 4.",
    .examples = "darn sandbox hibernate dev",
    .options =
        (const CommandOption[]){{.name = "discard", .help = "give up the processes of one that hibernates"}, {0}},
    .run = hibernate,
};

static const Command command_snapshot = {
    .name = "snapshot",
    .summary = "Keep a sandbox's files under a tag",
    .operands = "NAME TAG",
    .least = 2,
    .most = 2,
    .examples = "darn sandbox snapshot idea clean",
    .options = (const CommandOption[]){{.name = "delete", .help = "delete that snapshot instead"}, {0}},
    .run = snapshot,
};

static const Command command_sandbox_rollback = {
    .name = "rollback",
    .summary = "Return a sandbox to a snapshot, ending its processes",
    .operands = "NAME TAG",
    .least = 2,
    .most = 2,
    .details = "Every snapshot stays, later ones too. The tag '" SANDBOX_SOURCE_TAG "' is the copy that --from made.",
    .examples = "darn sandbox rollback idea clean",
    .run = rollback,
};

static const Command command_remove = {
    .name = "rm",
    .summary = "Remove sandboxes and their snapshots; their forks stay",
    .operands = "NAME...",
    .least = 1,
    .most = SIZE_MAX,
    .examples = "darn sandbox rm idea",
    .options = (const CommandOption[]){{.name = "force", .letter = 'f', .help = "accept names that are gone"}, {0}},
    .run = remove_named,
};

const Command command_sandbox = {
    .name = "sandbox",
    .summary = "Work in named sandboxes that fork, snapshot and roll back",
    .operands = "COMMAND",
    .examples = "darn sandbox create dev --from .\n"
                "darn sandbox exec dev -- make test\n"
                "darn sandbox diff dev\n"
                "darn sandbox apply dev",
    .commands = (const Command *const[]){&command_create, &command_sandbox_exec, &command_fork, &command_hibernate,
                                         &command_snapshot, &command_sandbox_rollback, &command_sandbox_diff,
                                         &command_sandbox_apply, &command_sandbox_submit, &command_sandbox_services,
                                         &command_remove, &command_sandbox_list, NULL},
};
