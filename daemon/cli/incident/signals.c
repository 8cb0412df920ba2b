/* darn signals */
#include "cli/commands.h"
#include "cli/control.h"

static void subject_add(Table *table, const json_t *signal) {
    if (json_get_int(signal, "pull"))
        table_cell(table, STYLE_PLAIN, "pull %" PRId64, json_get_int(signal, "pull"));
    else if (json_get_int(signal, "issue"))
        table_cell(table, STYLE_PLAIN, "issue %" PRId64, json_get_int(signal, "issue"));
    else
        table_text(table, STYLE_PLAIN, words_branch(json_get_label(signal, "ref")));
}

static const RowList list = {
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
    return control_list(call, "signals", fields, &list, err);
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
