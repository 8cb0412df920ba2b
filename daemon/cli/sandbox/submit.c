/* darn sandbox submit */
#include "cli/control.h"
#include "cli/job.h"
#include "cli/sandbox/sandbox.h"

int sandbox_submit(const Invocation *call, const char *sandbox, const json_t *fields, json_t **ret_result, Error *err) {
    SCOPED(json_release) json_t *spec = NULL, *change = NULL, *request = json_deep_copy(fields);

    int r = sandbox_name_check("sandbox", sandbox, err);
    if (r < 0)
        return r;
    spec = json_pack("{s:s, s:b}", "name", sandbox, "whole_files", true);
    r = job_run("sandbox-diff", call->state, spec, NULL, &change, err);
    if (r < 0)
        return r;
    if (!json_object_get(change, "whole_files"))
        return error_set(err, COMMAND_FAILED, "the patch cannot be submitted: %s", json_get_label(change, "refused"));
    if (json_array_size(json_object_get(change, "whole_files")) == 0)
        return error_set(err, COMMAND_FAILED, "the sandbox '%s' has no changes to submit", sandbox);

    if (!json_object_get(request, "id") && !json_get_text(request, "base")) {
        if (!json_get_text(change, "head"))
            return error_set(err, -EINVAL, "the source of '%s' had no commit checked out, so name a base", sandbox);
        json_object_set(request, "base", json_object_get(change, "head"));
    }
    json_object_set(request, "files", json_object_get(change, "whole_files"));
    return control_call(call, "submit", request, ret_result, err);
}

static int submit(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *result = NULL;
    const char *incident = invocation_value(call, "incident");
    int64_t id = 0;

    if (!incident == !invocation_has(call, "project"))
        return error_set(err, -EINVAL, "say where the patch goes, with either --project or --incident");
    invocation_copy(call, (const char *[]){"project", "ref", "base", "title", "profile", NULL}, fields);
    int r = incident ? argument_integer("--incident", incident, 1, INT64_MAX, &id, err) : 0;
    if (id)
        json_set_int(fields, "id", id);
    if (r < 0 || (r = sandbox_submit(call, invocation_operand(call, 0), fields, &result, err)) < 0)
        return r;
    id = json_get_int(result, "incident");
    return print_result(call->json, result, "Incident %" PRId64 ": %s. See `darn show %" PRId64 "`.\n", id,
                        json_get_label(result, "message"), id);
}

const Command command_sandbox_submit = {
    .name = "submit",
    .summary = "Send a sandbox's changes to darnd, to be verified and then approved by a person",
    .operands = "NAME",
    .details = "It returns once the patch is stored. `darn show` then has the verdict.",
    .examples = "darn sandbox submit idea --project shop --title 'Cache the price list'\n"
                "darn sandbox submit idea --incident 12",
    .options =
        (const CommandOption[]){
            {.name = "project", .value = "NAME", .help = "open an incident for a change to this project"},
            {.name = "ref", .value = "BRANCH", .help = "the branch to change; by default the project's"},
            {.name = "base", .value = "COMMIT", .help = "its commit to start from; by default the source's HEAD"},
            {.name = "incident", .value = "ID", .help = "offer the patch as a fix for this incident"},
            {.name = "title", .value = "TEXT", .help = "one line for whoever reviews it"},
            {.name = "profile", .value = "NAME", .help = "submit as this profile"},
            {0}},
    .run = submit,
};
