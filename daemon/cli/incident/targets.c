/* darn targets */
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

static void status_add(Table *table, const json_t *target) {
    int64_t holder = json_get_int(json_object_get(target, "hold"), "incident"), busy = json_get_int(target, "busy");
    size_t waiting = json_array_size(json_object_get(target, "waiting"));

    if (busy)
        table_cell(table, STYLE_CYAN, "in use by incident %" PRId64, busy);
    else if (json_get_bool(json_object_get(target, "hold"), "stuck"))
        table_cell(table, STYLE_RED, "on hold; incident %" PRId64 " may still be live", holder);
    else if (json_get_text(json_object_get(target, "live"), "doubt"))
        table_cell(table, STYLE_YELLOW, "%srestored; another fix may be live", holder ? "on hold; " : "");
    else if (holder)
        table_cell(table, STYLE_YELLOW, "on hold since incident %" PRId64, holder);
    else
        table_cell(table, STYLE_GREEN, "free");
    table_cell(table, STYLE_PLAIN, "%zu", waiting);
}

static void targets_print(const json_t *targets) {
    SCOPED(table_release) Table table = {.clip = true};

    table_header(&table, "PROJECT", "STAGE", "LIVE FIX", "SINCE", "STATUS", "WAITING", "TARGET", NULL);
    FOR_EACH_ITEM (target, targets) {
        const json_t *live = json_object_get(target, "live");
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(target, "project"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(target, "stage"));
        if (json_is_object(live))
            table_cell(&table, STYLE_PLAIN, "incident %" PRId64 ", patch %.*s", json_get_int(live, "incident"),
                       SHORT_DIGEST, json_get_label(live, "digest"));
        else
            table_cell(&table, STYLE_PLAIN, "-");
        table_cell(&table, STYLE_PLAIN, "%s", describe_text(live, "time"));
        status_add(&table, target);
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(target, "target"));
    }
    table_print(&table, stdout);
}

static int targets_list(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *targets = NULL;

    int r = control_call(call, "targets", NULL, &targets, err);
    if (r >= 0 && call->json)
        print_json(targets);
    else if (r >= 0 && json_array_size(targets) == 0)
        puts("No targets: no project has a worktree, release or command stage.");
    else if (r >= 0)
        targets_print(targets);
    return r;
}

const Command command_targets = {
    .name = "targets",
    .summary = "Show which fix is live where, and the holds",
    .details = "This is darn's own record: it does not notice what others deploy.",
    .examples = "darn targets",
    .run = targets_list,
};
