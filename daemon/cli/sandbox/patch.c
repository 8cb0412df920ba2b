/* darn sandbox diff, apply and submit */
#include "cli/control.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/sandbox/sandbox.h"
#include "words/render.h"

static int change_fetch(const Invocation *call, bool applies, json_t **ret_result, Error *err) {
    const char *name = invocation_operand(call, 0);

    int r = sandbox_name_check("sandbox", name, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *spec = json_pack("{s:s, s:b}", "name", name, "apply", applies);
    return job_run("sandbox-diff", call->state, spec, &(JobWatcher){.uninterruptible = applies}, ret_result, err);
}

static void flags_print(const json_t *result) {
    SCOPED(renderer_release) Renderer words = {0};
    const char *flags = render_list(&words, json_object_get(result, "flags"));

    if (*flags)
        print_styled(stderr, STYLE_YELLOW, "darn: the patch is flagged %s\n", flags);
}

static int diff(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *result = NULL;

    int r = change_fetch(call, false, &result, err);
    if (r < 0)
        return r;
    if (call->json) {
        print_json(result);
        return EXIT_DONE;
    }
    print_patch(result);
    flags_print(result);
    if (json_get_text(result, "refused"))
        print_styled(stderr, STYLE_RED, "darn: the guard refuses this patch, so `darn sandbox apply` will not: %s\n",
                     json_get_label(result, "refused"));
    return EXIT_DONE;
}

static void applied_print(const json_t *result) {
    const json_t *written = json_object_get(result, "written");
    const char *directory = json_get_label(result, "directory");

    if (json_array_size(written) > 0)
        print_styled(stdout, STYLE_PLAIN, "Applied to %s:\n", directory);
    else if (json_array_size(json_object_get(result, "files")) > 0)
        print_styled(stdout, STYLE_PLAIN, "%s has these changes already.\n", directory);
    else
        puts("The sandbox has no changes.");
    print_names(written);
    fflush(stdout);
    flags_print(result);
}

static int apply(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *result = NULL;

    int r = change_fetch(call, true, &result, err);
    if (r < 0)
        return r;
    const char *refused = json_get_text(result, "refused");
    SCOPED(memory_release)
    char *message = refused ? xformat("the guard refuses this patch, so nothing was applied: %s", refused) : NULL;

    if (message)
        json_set_text(result, "error", message);
    if (call->json)
        print_json(result);
    else if (message)
        print_patch(result);
    else
        applied_print(result);
    if (message)
        print_styled(stderr, STYLE_RED, "darn: %s\n", message);
    return message ? EXIT_FAILED : EXIT_DONE;
}

const Command command_sandbox_diff = {
    .name = "diff",
    .summary = "Print what a sandbox changed in its copy of the source",
    .operands = "NAME",
    .details = "Ignored files are left out. What the guard thinks of the patch goes to standard error.",
    .examples = "darn sandbox diff idea > idea.patch",
    .run = diff,
};

const Command command_sandbox_apply = {
    .name = "apply",
    .summary = "Merge a sandbox's changes into its source",
    .operands = "NAME",
    .details = "Your own edits and your index are kept. A conflict, or the guard's refusal, changes nothing.",
    .examples = "darn sandbox apply idea",
    .run = apply,
};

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
