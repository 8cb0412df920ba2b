/* darn sandbox diff, darn sandbox apply */
#include "cli/incident/describe.h"
#include "cli/job.h"
#include "cli/output.h"
#include "cli/sandbox/sandbox.h"

static int change_fetch(const Invocation *call, bool applies, json_t **ret_result, Error *err) {
    const char *name = invocation_operand(call, 0);

    int r = sandbox_name_check("sandbox", name, err);
    if (r < 0)
        return r;
    SCOPED(json_release) json_t *spec = json_pack("{s:s, s:b}", "name", name, "apply", applies);
    return job_run("sandbox-diff", call->state, spec, &(JobWatcher){.uninterruptible = applies}, ret_result, err);
}

static void patch_print(const json_t *result) {
    SCOPED(buffer_release) Buffer patch = {0};

    json_bytes_read(json_object_get(result, "patch_bytes"), &patch);
    if (isatty(STDOUT_FILENO))
        print_diff(stdout, buffer_text(&patch), patch.size);
    else
        (void) fwrite(buffer_text(&patch), 1, patch.size, stdout);
    fflush(stdout);
}

static void flags_print(const json_t *result) {
    SCOPED(memory_release) char *flags = describe_list(json_object_get(result, "flags"));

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
    patch_print(result);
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
    FOR_EACH_ITEM (file, written)
        print_styled(stdout, STYLE_PLAIN, "  %s\n", json_string_value(file) ?: "");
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
        patch_print(result);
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
    .least = 1,
    .most = 1,
    .details = "Ignored files are left out. What the guard thinks of the patch goes to standard error.",
    .examples = "darn sandbox diff idea > idea.patch",
    .run = diff,
};

const Command command_sandbox_apply = {
    .name = "apply",
    .summary = "Merge a sandbox's changes into its source",
    .operands = "NAME",
    .least = 1,
    .most = 1,
    .details = "Your own edits and your index are kept. A conflict, or the guard's refusal, changes nothing.",
    .examples = "darn sandbox apply idea",
    .run = apply,
};
