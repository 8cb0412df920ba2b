/* darn sandbox fork */
#include "cli/output.h"
#include "cli/sandbox/policy_options.h"
#include "cli/sandbox/sandbox.h"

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
    if ((r = sandbox_refusal(r)) < 0 || (r = sandbox_find(client, spec.name, &fork, err)) < 0)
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
        r = sandbox_refusal(sandbox_fork(client, name, &(SandboxSpec){.name = child, .policy = policy}, NULL, err));
    if (r >= 0 && json_array_size(json_object_get(parent, "services")) > 0)
        r = sandbox_services_bring_up(call, client, child, err);
    return r < 0 ? r : sandbox_conclude(call, client, child, line, err);
}

const Command command_sandbox_fork = {
    .name = "fork",
    .summary = "Copy a sandbox, with its installed packages",
    .operands = "NAME NEW",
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
