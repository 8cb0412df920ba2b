/* darn diff, darn apply */
#include "base/fs.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/incident/describe.h"
#include "cli/job.h"
#include "cli/output.h"

static const char *const candidate_option[] = {"candidate", NULL};

static int diff(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *result = NULL;
    SCOPED(buffer_release) Buffer patch = {0};

    int r = control_incident_call(call, "diff", candidate_option, &result, err);
    if (r < 0)
        return r;
    json_bytes_read(json_object_get(result, "patch_bytes"), &patch);
    if (call->json)
        print_json(result);
    else if (isatty(STDOUT_FILENO))
        print_diff(stdout, buffer_text(&patch), patch.size);
    else
        (void) fwrite(buffer_text(&patch), 1, patch.size, stdout);
    return EXIT_DONE;
}

static void applied_print(const json_t *result) {
    const json_t *files = json_object_get(result, "files");
    SCOPED(memory_release) char *flags = describe_list(json_object_get(result, "flags"));

    if (json_array_size(files) == 0) {
        print_styled(stdout, STYLE_PLAIN, "%s has this fix already; nothing was changed.\n",
                     json_get_label(result, "directory"));
        return;
    }
    print_styled(stdout, STYLE_PLAIN, "Applied the fix by %s to %s:\n", json_get_label(result, "fixer"),
                 json_get_label(result, "directory"));
    FOR_EACH_ITEM (file, files)
        print_styled(stdout, STYLE_PLAIN, "  %s\n", json_is_string(file) ? json_string_value(file) : "");
    if (*flags)
        print_styled(stdout, STYLE_YELLOW, "It is flagged %s: read it before you commit it.\n", flags);
}

static int apply(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fix = NULL, *spec = json_object(), *result = NULL;
    const char *chosen = invocation_value(call, "directory");
    SCOPED(memory_release) char *directory = path_absolute(chosen ? chosen : ".");

    int r = control_incident_call(call, "patch", candidate_option, &fix, err);
    if (r < 0)
        return r;
    json_object_set_new(spec, "directory", json_bytes(directory, strlen(directory)));
    json_object_set(spec, "patch", json_object_get(fix, "patch"));
    r = job_run("apply", call->state, spec, &(JobWatcher){.uninterruptible = true}, &result, err);
    if (r < 0)
        return r;

    json_object_del(fix, "patch");
    json_object_update(result, fix);
    if (call->json)
        print_json(result);
    else
        applied_print(result);
    return EXIT_DONE;
}

const Command command_diff = {
    .name = "diff",
    .summary = "Print an incident's patch",
    .operands = "ID",
    .least = 1,
    .most = 1,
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
    .least = 1,
    .most = 1,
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
