/* darn backup and darn restore. */

#include "base/fs.h"
#include "base/quantity.h"
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/output.h"
#include "words/render.h"

static int file_job_run(const Invocation *call, json_t **ret_result, Error *err) {
    SCOPED(memory_release) char *file = path_absolute(invocation_operand(call, 0));
    SCOPED(json_release) json_t *spec = json_pack("{s:o}", "file", json_bytes(file, strlen(file)));
    /* Once a restore is decided it cannot be taken back, so "interrupted" would be untrue. */
    JobWatcher watcher = {.uninterruptible = call->command == &command_restore};

    int r = job_run(call->command->name, call->state, spec, &watcher, ret_result, err);
    if (r >= 0 && call->json)
        print_json(*ret_result);
    return r;
}

static int backup(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *result = NULL;
    SCOPED(renderer_release) Renderer words = {0};

    int r = file_job_run(call, &result, err);
    if (r < 0 || call->json)
        return r;
    print_styled(stdout, STYLE_PLAIN, "Wrote %s (%s, %s)%s.\n", json_get_label(result, "file"),
                 size_text((uint64_t) json_get_int(result, "size")).text,
                 render_count(&words, json_get_int(result, "incidents"), "incident"),
                 json_get_bool(result, "replaced") ? " in place of an earlier backup" : "");
    FOR_EACH_ITEM (name, json_object_get(result, "unread"))
        print_styled(stdout, STYLE_YELLOW, "  It lacks %s, which a stage's command left unreadable for darnd's user\n",
                     json_string_value(name) ?: "");
    return EXIT_DONE;
}

static int restore(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *result = NULL;
    SCOPED(renderer_release) Renderer words = {0};

    int r = file_job_run(call, &result, err);
    if (r < 0 || call->json)
        return r;
    const json_t *targets = json_object_get(result, "doubted_targets");
    print_styled(stdout, STYLE_PLAIN, "Restored the state of %s, with %s.\n", json_get_label(result, "taken"),
                 render_count(&words, json_get_int(result, "incidents"), "incident"));
    if (json_get_text(result, "kept"))
        print_styled(stdout, STYLE_PLAIN, "What it replaced is in %s\n", json_get_text(result, "kept"));
    bool known = json_get_bool(result, "later_known");
    if (!known || json_array_size(targets) > 0)
        print_styled(stdout, STYLE_YELLOW, "%s, so every open incident needs a new approval for each stage.\n",
                     known ? "Targets may have changed since the backup"
                           : "darn cannot tell what it promoted after the backup");
    FOR_EACH_ITEM (target, targets)
        print_styled(stdout, STYLE_PLAIN, "  See what is live on %s\n", json_string_value(target) ?: "");
    FOR_EACH_ITEM (id, json_object_get(result, "needs_human"))
        print_styled(stdout, STYLE_PLAIN, "  Incident %lld was in the middle of a stage, and needs a person\n",
                     json_integer_value(id));
    return EXIT_DONE;
}

const Command command_backup = {
    .name = "backup",
    .summary = "Write the daemon's database, logs, journals and mirrors to one file",
    .operands = "FILE",
    .details = "It works while darnd runs, as root or as darnd's user. FILE is private, appears whole or not at all, "
               "and replaces only an earlier backup. It holds neither the configuration nor named sandboxes.",
    .examples = "darn backup /var/backups/darn.tar.zst",
    .run = backup,
};

const Command command_restore = {
    .name = "restore",
    .summary = "Put a backup in the place of the daemon's state",
    .operands = "FILE",
    .details =
        "Stop darnd first, with `systemctl stop darnd.socket darnd`. What the backup replaces is kept in the state "
        "directory. A file that is damaged or from a newer darn is refused, and nothing changes.",
    .examples = "darn restore /var/backups/darn.tar.zst",
    .run = restore,
};
