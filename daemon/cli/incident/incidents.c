/* darn incidents, darn queue */

#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"

static void ref_add(Table *table, const json_t *row) {
    table_cell(table, STYLE_PLAIN, "%s", words_branch(incident_view_read(row).ref));
}

static void state_add(Table *table, const json_t *row) {
    IncidentView incident = incident_view_read(row);
    table_text(table, style_of_status(incident.state), words_state(&table->words, &incident));
}

static void behind_add(Table *table, const json_t *row) {
    StalenessView staleness = staleness_view_read(incident_view_read(row).staleness);

    if (staleness.measured)
        table_cell(table, staleness.stale ? STYLE_YELLOW : STYLE_PLAIN, "%" PRId64 "%s", staleness.commits_behind,
                   staleness.stale ? " (stale)" : "");
    else
        table_cell(table, STYLE_PLAIN, "-");
}

/* clang-format off */
#define INCIDENT_COLUMNS \
    {"ID", "id", .kind = CELL_COUNT}, {"PROJECT", .key = "project"}, {"REF", .add = ref_add}, \
    {"COMMIT", "sha", .kind = CELL_COMMIT}, {"STATE", .add = state_add}, {"AGE", .add = table_age}, \
    {"BEHIND", .add = behind_add}
/* clang-format on */

static int incidents_list(const Invocation *call, Error *err) {
    static const RowList list = {"No incidents.", .clip = true,
                                 .columns = {INCIDENT_COLUMNS, {"REASON", .key = "reason"}}};
    SCOPED(json_release) json_t *fields = json_object(), *incidents = NULL;
    const char *limit = invocation_value(call, "limit");
    int64_t count = INT64_MAX;

    int r = limit ? argument_integer("--limit", limit, 1, INT32_MAX, &count, err) : 0;
    if (r < 0)
        return r;
    invocation_copy(call, (const char *[]){"project", NULL}, fields);
    if (invocation_has(call, "in"))
        json_set_text(fields, "state", invocation_value(call, "in"));
    r = control_call_pages(call, "incidents", "incidents", fields, count, &incidents, err);
    return r < 0 ? r : row_list_print(&list, call->json, incidents);
}

static void approval_print(IncidentView incident) {
    SCOPED(renderer_release) Renderer words = {0};

    if (!*incident.reason || !TEXT_IS_ANY(incident.state, "waiting", "queued"))
        return;
    print_styled(stdout, STYLE_PLAIN, "\n%" PRId64 ": %s\n", incident.id, incident.reason);
    if (!*incident.next)
        return;
    print_styled(stdout, STYLE_BOLD, "  %s", words_approve_command(&words, &incident));
    print_styled(stdout, STYLE_PLAIN, "\n  will %s\n", incident.next);
}

static int queue_list(const Invocation *call, Error *err) {
    static const RowList list = {
        "The queue is empty.",
        .columns = {INCIDENT_COLUMNS,
                    {"FIXER", "fixer", .kind = CELL_OPTIONAL},
                    {"FLAGS", "flags", CELL_LIST, .style = STYLE_YELLOW}},
    };
    SCOPED(json_release) json_t *queue = NULL, *alerts = NULL;

    int r = control_call(call, "queue", NULL, &queue, err);
    if (r < 0 || (r = control_call(call, "alerts", NULL, &alerts, err)) < 0)
        return r;
    print_alerts(call->json ? stderr : stdout, alerts);
    row_list_print(&list, call->json, queue);
    FOR_EACH_ITEM (incident, call->json ? NULL : queue)
        approval_print(incident_view_read(incident));
    return EXIT_DONE;
}

const Command command_incidents = {
    .name = "incidents",
    .summary = "List incidents, oldest first",
    .examples = "darn incidents --project shop --limit 20\n"
                "darn incidents --in needs-human --json",
    .options =
        (const CommandOption[]){
            {.name = "project", .value = "NAME", .help = "only this project's"},
            {.name = "in", .value = "STATE", .help = "only those in this state"},
            {.name = "limit", .letter = 'n', .value = "N", .help = "only the newest N"},
            {0},
        },
    .run = incidents_list,
};

const Command command_queue = {
    .name = "queue",
    .summary = "List the open incidents, and what approving each will do",
    .details = "Those that wait for a person come first.",
    .examples = "darn queue",
    .run = queue_list,
};
