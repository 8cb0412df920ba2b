/* darn sandbox diff, darn sandbox apply */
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
