/* darn sandbox create, hibernate, snapshot, rollback and rm */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/fix/progress.h"
#include "cli/output.h"
#include "cli/sandbox/policy_options.h"
#include "cli/sandbox/sandbox.h"
#include "sandbox/source.h"

static int create(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *spec = json_object(), *result = NULL;
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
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
    r = progress_job_run(call, "sandbox-create", spec, NULL, &result, err);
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
    return print_result(call->json, document, "Created %s %s %s%s%s. For a shell in it: darn sandbox exec %s\n", name,
                        from ? "from" : "with an empty", json_get_label(result, "root"), *services ? ", with " : "",
                        services, name);
}

static int hibernate(const Invocation *call, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(json_release) json_t *before = NULL, *after = NULL;
    SCOPED(memory_release) char *line = NULL;
    const char *name = invocation_operand(call, 0);
    bool discard = invocation_has(call, "discard");

    int r = sandbox_operand_open(call, &client, &before, err);
    if (r < 0 || (r = sandbox_refusal(sandbox_hibernate(client, name, discard, err))) < 0 ||
        (r = sandbox_find(client, name, &after, err)) < 0)
        return r;
    bool applies = text_equal(json_get_text(discard ? before : after, "state"), "hibernated");
    if (discard)
        line = applies ? xformat("Gave up the processes of %s. Its files stay.", name)
                       : xformat("%s does not hibernate, so there is nothing to give up.", name);
    else
        line = applies ? xformat("%s hibernates. Its next command wakes it.", name)
                       : xformat("%s has no processes, so there is nothing to hibernate.", name);
    return sandbox_conclude(call, client, name, line, err);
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
        r = sandbox_refusal(removes ? sandbox_untag(client, name, tag, err) : sandbox_snapshot(client, name, tag, err));
    return r < 0 ? r : sandbox_conclude(call, client, name, line, err);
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
        r = sandbox_refusal(sandbox_return(client, sandbox, tag, err));
    return r < 0 ? r : sandbox_conclude(call, client, name, line, err);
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
    return r < 0 ? r : print_result(call->json, document, "Removed %s.\n", names);
}

static const Command command_create = {
    .name = "create",
    .summary = "Make a sandbox, from a folder or empty",
    .operands = "NAME",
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

static const Command command_hibernate = {
    .name = "hibernate",
    .summary = "Move a sandbox's processes to disk until its next command",
    .operands = "NAME",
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
    .examples = "darn sandbox snapshot idea clean",
    .options = (const CommandOption[]){{.name = "delete", .help = "delete that snapshot instead"}, {0}},
    .run = snapshot,
};

static const Command command_sandbox_rollback = {
    .name = "rollback",
    .summary = "Return a sandbox to a snapshot, ending its processes",
    .operands = "NAME TAG",
    .details = "Every snapshot stays, later ones too. The tag '" SANDBOX_SOURCE_TAG "' is the copy that --from made.",
    .examples = "darn sandbox rollback idea clean",
    .run = rollback,
};

static const Command command_remove = {
    .name = "rm",
    .summary = "Remove sandboxes and their snapshots; their forks stay",
    .operands = "NAME...",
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
    .commands = (const Command *const[]){&command_create, &command_sandbox_exec, &command_sandbox_fork,
                                         &command_hibernate, &command_snapshot, &command_sandbox_rollback,
                                         &command_sandbox_diff, &command_sandbox_apply, &command_sandbox_submit,
                                         &command_sandbox_services, &command_remove, &command_sandbox_list, NULL},
};
