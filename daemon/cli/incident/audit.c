/* darn audit */
#include "cli/commands.h"
#include "cli/control.h"

static const RowList list = {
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
    return r < 0 ? r : row_list_print(&list, call->json, entries);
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
