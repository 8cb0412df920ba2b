/* darn signals */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

static void subject_add(Table *table, const json_t *signal) {
    if (json_get_int(signal, "pull"))
        table_cell(table, STYLE_PLAIN, "pull %" PRId64, json_get_int(signal, "pull"));
    else if (json_get_int(signal, "issue"))
        table_cell(table, STYLE_PLAIN, "issue %" PRId64, json_get_int(signal, "issue"));
    else
        table_cell(table, STYLE_PLAIN, "%s", json_get_text(signal, "ref") ? describe_ref(signal) : "-");
}

static void signals_print(const json_t *signals) {
    SCOPED(table_release) Table table = {0};

    table_header(&table, "AGE", "PROJECT", "SOURCE", "KIND", "ABOUT", "COMMIT", "RESULT", "INCIDENT", "REASON", NULL);
    FOR_EACH_ITEM (signal, signals) {
        table_cell(&table, STYLE_PLAIN, "%s", describe_age(signal).text);
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(signal, "project"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(signal, "source"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(signal, "kind"));
        subject_add(&table, signal);
        table_cell(&table, STYLE_PLAIN, "%.*s", SHORT_SHA, describe_text(signal, "sha"));
        table_cell(&table, style_of_status(json_get_label(signal, "result")), "%s", json_get_label(signal, "result"));
        if (json_get_int(signal, "incident"))
            table_cell(&table, STYLE_PLAIN, "%" PRId64, json_get_int(signal, "incident"));
        else
            table_cell(&table, STYLE_PLAIN, "-");
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(signal, "reason"));
    }
    table_print(&table, stdout);
}

static int signals_list(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *signals = NULL;
    int64_t count = 0;

    int r = argument_integer("--limit", invocation_value(call, "limit") ?: "50", 1, 10000, &count, err);
    if (r < 0)
        return r;
    json_set_int(fields, "limit", count);
    json_set_text(fields, "project", invocation_value(call, "project"));
    r = control_call(call, "signals", fields, &signals, err);
    if (r < 0)
        return r;

    if (call->json)
        print_json(signals);
    else if (json_array_size(signals) == 0)
        puts("No signals.");
    else
        signals_print(signals);
    return EXIT_DONE;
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
