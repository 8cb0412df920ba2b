/* darn audit, darn signals and darn targets */
#include "cli/commands.h"
#include "cli/control.h"

static const RowList audit_rows = {
    "No entries.",
    .clip = true,
    .columns = {{"TIME", "time", .style = STYLE_DIM},
                {"WHO", .key = "actor"},
                {"VIA", .key = "via"},
                {"ACTION", "action", .style = STYLE_BOLD},
                {"PROJECT", "project", .kind = CELL_OPTIONAL},
                {"INCIDENT", "incident", .kind = CELL_NUMBER},
                {"STAGE", "stage", .kind = CELL_OPTIONAL},
                {"PATCH", "digest", .kind = CELL_DIGEST},
                {"DETAIL", .key = "detail"}},
};

static int audit(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *entries = NULL;
    const char *id = invocation_operand(call, 0);
    int64_t incident = 0, limit = 0;

    int r = argument_integer("--limit", invocation_value(call, "limit") ?: "100", 1, INT32_MAX, &limit, err);
    if (r < 0 || (id && (r = argument_integer("the incident", id, 1, INT64_MAX, &incident, err)) < 0))
        return r;
    json_set_int(fields, "incident", incident);
    json_set_text(fields, "project", invocation_value(call, "project"));
    r = control_call_pages(call, "audit", "entries", fields, limit, &entries, err);
    return r < 0 ? r : row_list_print(&audit_rows, call->json, entries);
}

static const CommandOption audit_options[] = {
    {.name = "project", .value = "PROJECT", .help = "only this project's entries"},
    {.name = "limit", .value = "N", .help = "the newest N entries (default 100)"},
    {0},
};

const Command command_audit = {
    .name = "audit",
    .summary = "Show who did what to which patch",
    .operands = "[ID]",
    .details = "Entries cannot be changed, and stay when their incident is gone.",
    .examples = "darn audit\n"
                "darn audit 12\n"
                "darn audit --project shop --limit 10000 --json",
    .options = audit_options,
    .run = audit,
};

static void subject_add(Table *table, const json_t *signal) {
    if (json_get_int(signal, "pull"))
        table_cell(table, STYLE_PLAIN, "pull %" PRId64, json_get_int(signal, "pull"));
    else if (json_get_int(signal, "issue"))
        table_cell(table, STYLE_PLAIN, "issue %" PRId64, json_get_int(signal, "issue"));
    else
        table_text(table, STYLE_PLAIN, words_branch(json_get_label(signal, "ref")));
}

static const RowList signal_rows = {
    "No signals.",
    .columns = {{"AGE", .add = table_age},
                {"PROJECT", .key = "project"},
                {"SOURCE", .key = "source"},
                {"KIND", .key = "kind"},
                {"ABOUT", .add = subject_add},
                {"COMMIT", "sha", .kind = CELL_COMMIT},
                {"RESULT", "result", .kind = CELL_STATUS},
                {"INCIDENT", "incident", .kind = CELL_NUMBER},
                {"REASON", .key = "reason"}},
};

static int signals_list(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object();
    int64_t count = 0;

    int r = argument_integer("--limit", invocation_value(call, "limit") ?: "50", 1, 10000, &count, err);
    if (r < 0)
        return r;
    json_set_int(fields, "limit", count);
    json_set_text(fields, "project", invocation_value(call, "project"));
    return control_list(call, "signals", fields, &signal_rows, err);
}

const Command command_signals = {
    .name = "signals",
    .summary = "List recent signals, and what became of each",
    .details = "Look here when CI failed and darn opened no incident.",
    .examples = "darn signals --project shop",
    .options =
        (const CommandOption[]){
            {.name = "project", .value = "NAME", .help = "only this project's"},
            {.name = "limit", .letter = 'n', .value = "N", .help = "the newest N, up to 10000 (default 50)"},
            {0},
        },
    .run = signals_list,
};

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
