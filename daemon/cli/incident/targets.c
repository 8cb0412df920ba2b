/* darn targets */
#include "cli/commands.h"
#include "cli/control.h"

static void status_add(Table *table, const json_t *target) {
    int64_t holder = json_get_int(json_object_get(target, "hold"), "incident"), busy = json_get_int(target, "busy");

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
}

static void live_add(Table *table, const json_t *target) {
    const json_t *live = json_object_get(target, "live");

    if (json_is_object(live))
        table_cell(table, STYLE_PLAIN, "incident %" PRId64 ", patch %.*s", json_get_int(live, "incident"), SHORT_DIGEST,
                   json_get_label(live, "digest"));
    else
        table_cell(table, STYLE_PLAIN, "-");
}

static void since_add(Table *table, const json_t *target) {
    table_text(table, STYLE_PLAIN, json_get_label(json_object_get(target, "live"), "time"));
}

static void waiting_add(Table *table, const json_t *target) {
    table_cell(table, STYLE_PLAIN, "%zu", json_array_size(json_object_get(target, "waiting")));
}

static int targets_list(const Invocation *call, Error *err) {
    static const RowList list = {
        "No targets: no project has a worktree, release or command stage.",
        .clip = true,
        .columns = {{"PROJECT", .key = "project"},
                    {"STAGE", .key = "stage"},
                    {"LIVE FIX", .add = live_add},
                    {"SINCE", .add = since_add},
                    {"STATUS", .add = status_add},
                    {"WAITING", .add = waiting_add},
                    {"TARGET", .key = "target"}},
    };
    return control_list(call, "targets", NULL, &list, err);
}

const Command command_targets = {
    .name = "targets",
    .summary = "Show which fix is live where, and the holds",
    .details = "This is darn's own record: it does not notice what others deploy.",
    .examples = "darn targets",
    .run = targets_list,
};
