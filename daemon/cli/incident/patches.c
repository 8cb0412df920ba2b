/* darn diff, darn apply and darn undo */
#include "base/fs.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/job.h"

static const char *const candidate_option[] = {"candidate", NULL};

static int diff(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *result = NULL;

    int r = control_incident_call(call, "diff", candidate_option, &result, err);
    if (r >= 0 && call->json)
        print_json(result);
    else if (r >= 0)
        print_patch(result);
    return r;
}

static int checkout_job_run(const Invocation *call, const char *name, json_t *patch, json_t **ret_result, Error *err) {
    SCOPED(memory_release) char *directory = path_absolute(invocation_value(call, "directory") ?: ".");
    SCOPED(json_release)
    json_t *spec = json_pack("{s:o, s:O*}", "directory", json_bytes(directory, strlen(directory)), "patch", patch);

    return job_run(name, call->state, spec, &(JobWatcher){.uninterruptible = true}, ret_result, err);
}

static int apply(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fix = NULL, *result = NULL;
    SCOPED(renderer_release) Renderer words = {0};

    int r = control_incident_call(call, "patch", candidate_option, &fix, err);
    if (r < 0 || (r = checkout_job_run(call, "apply", json_object_get(fix, "patch"), &result, err)) < 0)
        return r;
    json_object_del(fix, "patch");
    json_object_update(result, fix);

    CandidateView applied = candidate_view_read(result);
    const char *directory = json_get_label(result, "directory"), *flags = render_list(&words, applied.flags);
    if (call->json || json_array_size(applied.files) == 0)
        return print_result(call->json, result, "%s has this fix already; nothing was changed.\n", directory);
    print_styled(stdout, STYLE_PLAIN, "Applied the fix by %s to %s:\n", applied.fixer, directory);
    print_names(applied.files);
    if (*flags)
        print_styled(stdout, STYLE_YELLOW, "It is flagged %s: read it before you commit it.\n", flags);
    return EXIT_DONE;
}

static int undo(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *result = NULL;

    int r = checkout_job_run(call, "unapply", NULL, &result, err);
    if (r < 0)
        return r;
    print_result(call->json, result, "Put back in %s:\n", json_get_label(result, "directory"));
    if (!call->json)
        print_names(json_object_get(result, "files"));
    return EXIT_DONE;
}

const Command command_diff = {
    .name = "diff",
    .summary = "Print an incident's patch",
    .operands = "ID",
    .details = "A terminal gets colour, and control characters made visible. Anything else gets the exact bytes.",
    .examples = "darn diff 12\n"
                "darn diff 12 --candidate codegen | git apply",
    .options =
        (const CommandOption[]){
            {.name = "candidate", .value = "NAME", .help = "this fixer's patch, in place of the current one"},
            {0},
        },
    .run = diff,
};

const Command command_apply = {
    .name = "apply",
    .summary = "Merge an incident's patch into your checkout",
    .operands = "ID",
    .details = "Your uncommitted work and your index are kept. If the patch conflicts with them, nothing is changed.",
    .examples = "darn apply 12\n"
                "darn apply 12 -C ~/src/shop --candidate format",
    .options =
        (const CommandOption[]){
            {.name = "directory", .letter = 'C', .value = "DIR", .help = "the checkout (default: the current folder)"},
            {.name = "candidate", .value = "NAME", .help = "this fixer's patch, in place of the current one"},
            {0},
        },
    .run = apply,
};

const Command command_undo = {
    .name = "undo",
    .summary = "Reverse the last apply in your checkout",
    .details =
        "It reverses `darn apply`, `darn fix --apply` and `darn sandbox apply`, latest first, for 30 days. If you "
        "have changed one of the files since, it changes nothing.",
    .examples = "darn undo\n"
                "darn undo -C ~/src/shop",
    .options =
        (const CommandOption[]){
            {.name = "directory", .letter = 'C', .value = "DIR", .help = "the checkout (default: the current folder)"},
            {0},
        },
    .run = undo,
};
