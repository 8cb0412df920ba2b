/* darn audit */
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

static void entries_print(const json_t *entries) {
    SCOPED(table_release) Table table = {.clip = true};

    table_header(&table, "TIME", "WHO", "VIA", "ACTION", "PROJECT", "INCIDENT", "STAGE", "PATCH", "DETAIL", NULL);
    FOR_EACH_ITEM (entry, entries) {
        table_cell(&table, STYLE_DIM, "%s", json_get_label(entry, "time"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(entry, "actor"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(entry, "via"));
        table_cell(&table, STYLE_BOLD, "%s", json_get_label(entry, "action"));
        table_cell(&table, STYLE_PLAIN, "%s", describe_text(entry, "project"));
        if (json_get_int(entry, "incident"))
            table_cell(&table, STYLE_PLAIN, "%" PRId64, json_get_int(entry, "incident"));
        else
            table_cell(&table, STYLE_PLAIN, "-");
        table_cell(&table, STYLE_PLAIN, "%s", describe_text(entry, "stage"));
        table_cell(&table, STYLE_PLAIN, "%.*s", SHORT_DIGEST, describe_text(entry, "digest"));
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(entry, "detail"));
    }
    table_print(&table, stdout);
}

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
    if (r >= 0 && call->json)
        print_json(entries);
    else if (r >= 0 && json_array_size(entries) == 0)
        puts("No entries.");
    else if (r >= 0)
        entries_print(entries);
    return r;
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
    .most = 1,
    .details = "Entries cannot be changed, and stay when their incident is gone.",
    .examples = "darn audit\n"
                "darn audit 12\n"
                "darn audit --project shop --limit 10000 --json",
    .options = audit_options,
    .run = audit,
};
