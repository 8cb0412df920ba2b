/* darn incidents, darn queue */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/control.h"
#include "cli/fix/findings.h"
#include "cli/incident/describe.h"
#include "cli/table.h"

static void identity_add(Table *table, const json_t *incident) {
    SCOPED(memory_release) char *state = describe_state(incident);

    table_cell(table, STYLE_PLAIN, "%" PRId64, json_get_int(incident, "id"));
    table_cell(table, STYLE_PLAIN, "%s", json_get_label(incident, "project"));
    table_cell(table, STYLE_PLAIN, "%s", describe_ref(incident));
    table_cell(table, STYLE_PLAIN, "%.*s", SHORT_SHA, json_get_label(incident, "sha"));
    table_cell(table, style_of_status(json_get_label(incident, "state")), "%s", state);
    table_cell(table, STYLE_PLAIN, "%s", describe_age(incident).text);
}

static void behind_add(Table *table, const json_t *incident) {
    const json_t *staleness = json_object_get(incident, "staleness");
    bool stale = json_get_bool(staleness, "stale");

    if (json_is_integer(json_object_get(staleness, "commits_behind")))
        table_cell(table, stale ? STYLE_YELLOW : STYLE_PLAIN, "%" PRId64 "%s",
                   json_get_int(staleness, "commits_behind"), stale ? " (stale)" : "");
    else
        table_cell(table, STYLE_PLAIN, "-");
}

static void incidents_print(const json_t *incidents) {
    SCOPED(table_release) Table table = {.clip = true};

    table_header(&table, "ID", "PROJECT", "REF", "COMMIT", "STATE", "AGE", "BEHIND", "REASON", NULL);
    FOR_EACH_ITEM (incident, incidents) {
        identity_add(&table, incident);
        behind_add(&table, incident);
        table_cell(&table, STYLE_PLAIN, "%s", json_get_label(incident, "reason"));
    }
    table_print(&table, stdout);
}

static int incidents_list(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *fields = json_object(), *incidents = NULL;
    const char *limit = invocation_value(call, "limit");
    int64_t count = INT64_MAX;

    int r = limit ? argument_integer("--limit", limit, 1, INT32_MAX, &count, err) : 0;
    if (r < 0)
        return r;
    if (invocation_has(call, "project"))
        json_set_text(fields, "project", invocation_value(call, "project"));
    if (invocation_has(call, "in"))
        json_set_text(fields, "state", invocation_value(call, "in"));
    r = control_call_pages(call, "incidents", "incidents", fields, count, &incidents, err);
    if (r < 0)
        return r;

    if (call->json)
        print_json(incidents);
    else if (json_array_size(incidents) == 0)
        puts("No incidents.");
    else
        incidents_print(incidents);
    return EXIT_DONE;
}

static void queue_print(const json_t *queue) {
    SCOPED(table_release) Table table = {0};

    table_header(&table, "ID", "PROJECT", "REF", "COMMIT", "STATE", "AGE", "BEHIND", "FIXER", "FLAGS", NULL);
    FOR_EACH_ITEM (incident, queue) {
        SCOPED(memory_release) char *flags = describe_list(json_object_get(incident, "flags"));
        identity_add(&table, incident);
        behind_add(&table, incident);
        table_cell(&table, STYLE_PLAIN, "%s", describe_text(incident, "fixer"));
        table_cell(&table, *flags ? STYLE_YELLOW : STYLE_PLAIN, "%s", *flags ? flags : "-");
    }
    table_print(&table, stdout);
}

/* The digest ties the approval to the patch that was on the screen. */
static void approvals_print(const json_t *queue) {
    FOR_EACH_ITEM (incident, queue) {
        const char *state = json_get_label(incident, "state"), *reason = json_get_label(incident, "reason");
        if (!*reason || !(text_equal(state, "waiting") || text_equal(state, "queued")))
            continue;
        print_styled(stdout, STYLE_PLAIN, "\n%" PRId64 ": %s\n", json_get_int(incident, "id"), reason);
        if (!*json_get_label(incident, "next"))
            continue;
        const char *digest = json_get_label(incident, "digest");
        print_styled(stdout, STYLE_BOLD, "  darn approve %" PRId64 " --stage %s%s%.*s", json_get_int(incident, "id"),
                     json_get_label(incident, "stage"), *digest ? " --patch " : "", SHORT_DIGEST, digest);
        print_styled(stdout, STYLE_PLAIN, "\n  will %s\n", json_get_label(incident, "next"));
    }
}

static int queue_list(const Invocation *call, Error *err) {
    SCOPED(json_release) json_t *queue = NULL, *alerts = NULL;

    int r = control_call(call, "queue", NULL, &queue, err);
    if (r >= 0)
        r = control_call(call, "alerts", NULL, &alerts, err);
    if (r < 0)
        return r;
    alerts_print(call->json ? stderr : stdout, alerts);
    if (call->json) {
        print_json(queue);
    } else if (json_array_size(queue) == 0) {
        puts("The queue is empty.");
    } else {
        queue_print(queue);
        approvals_print(queue);
    }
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
