/* darn undo. */
#include "base/fs.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/output.h"

static int undo(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *spec = json_object(), *result = NULL;
    SCOPED(memory_release) char *directory = path_absolute(invocation_value(call, "directory") ?: ".");

    json_object_set_new(spec, "directory", json_bytes(directory, strlen(directory)));
    int r = job_run("unapply", call->state, spec, &(JobWatcher){.uninterruptible = true}, &result, err);
    if (r < 0)
        return r;
    if (call->json) {
        print_json(result);
        return EXIT_DONE;
    }
    print_styled(stdout, STYLE_PLAIN, "Put back in %s:\n", json_get_label(result, "directory"));
    FOR_EACH_ITEM (file, json_object_get(result, "files"))
        print_styled(stdout, STYLE_PLAIN, "  %s\n", json_string_value(file) ?: "");
    return EXIT_DONE;
}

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
