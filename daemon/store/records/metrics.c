#include "store/records/metrics.h"

#include <inttypes.h>

#include "base/text.h"
#include "store/incident.h"
#include "store/query.h"
#include "store/records/profile_usage.h"

#define MILLIONTHS 1000000
#define PROFILE_SUM(column)                                                                                            \
    "SELECT '' AS project, replace(profile, '" PROFILE_BOUND_ROWS "', '') AS a, sum(" column                           \
    ") AS value FROM profile_usage GROUP BY 2"

typedef struct Family {
    const char *name; /* After "darn_". One that ends in "_total" is a counter, and any other a gauge. */
    const char *help;
    const char *labels[2]; /* Of the columns 'a' and 'b'. */
    bool in_millionths;
    const char *sql; /* Gives 'project' ('' for none), 'a', 'b' and 'value'. NULL reads the tally of that name. */
} Family;

static const Family families[] = {
    {"incidents", "Stored incidents.", .labels = {"state"}},
    {"incidents_opened_total", "Incidents opened.", .labels = {NULL}},
    {"incidents_ended_total", "Times that an incident reached a final state.", .labels = {"state"}},
    {"oldest_waiting_timestamp_seconds", "When the oldest waiting incident was opened.", .in_millionths = true,
     .sql = "SELECT project, min(created) AS value FROM incidents WHERE state = 'waiting' GROUP BY +project"},
    {"candidates_total", "Candidates of finished races.", .labels = {"fixer", "verdict"}},
    {"steps_total", "Stages that passed, failed, were undone, or got stuck in their undo.",
     .labels = {"stage", "result"}},
    {"holds", "Targets on hold.",
     .sql = "SELECT coalesce(project, '') AS project, count(*) AS value FROM holds h"
            " LEFT JOIN incidents i ON i.id = h.incident GROUP BY 1"},
    {"paused", "1 for a project that is paused; without a project, all are.",
     .sql = "SELECT project, 1 AS value FROM pauses"},
    {"sandbox_cpu_seconds_total", "Processor time used in incidents' sandboxes.", .in_millionths = true},
    {"model_tokens_total", "Tokens used.", .labels = {"model"}},
    {"model_cost_total", "What models cost, in the currency of their prices.", .labels = {"model"},
     .in_millionths = true},
    {"profile_cpu_seconds_total", "Processor time charged to a profile.", .labels = {"profile"}, .in_millionths = true,
     .sql = PROFILE_SUM("cpu_usec")},
    {"profile_network_bytes_total", "Traffic charged to a profile.", .labels = {"profile"},
     .sql = PROFILE_SUM("network_bytes")},
    {"profile_commands_total", "Commands that a profile ran.", .labels = {"profile"}, .sql = PROFILE_SUM("commands")},
    {"profile_submissions_total", "Patches that a profile submitted.", .labels = {"profile"},
     .sql = PROFILE_SUM("submissions")},
    {"alerts", "Open alerts.", .labels = {"kind", "subject"},
     .sql = "SELECT '' AS project, kind AS a, subject AS b, 1 AS value FROM alerts WHERE closed IS NULL"},
    {"notifications_total", "Notifications that were sent or given up.", .labels = {"channel", "result"}},
    {"notifications_pending", "Notifications that are still to be sent.", .labels = {"channel"},
     .sql = "SELECT '' AS project, name AS a, (SELECT count(*) FROM notifications WHERE channel = name"
            " AND result IS NULL) AS value FROM channels"},
    {"build_info", "The version of darnd.", .labels = {"version"},
     .sql = "SELECT '' AS project, '" DARN_VERSION "' AS a, 1 AS value"},
};

static void label_write(Buffer *labels, const char *name, const char *value) {
    buffer_printf(labels, "%s%s=\"", labels->size > 0 ? "," : "", name);
    for (const char *at = value; *at; at++) {
        if (strchr("\\\"\n", *at))
            buffer_puts(labels, "\\");
        buffer_append(labels, *at == '\n' ? "n" : at, 1);
    }
    buffer_puts(labels, "\"");
}

static void sample_write(const Family *family, const json_t *row, Buffer *out) {
    SCOPED(buffer_release) Buffer labels = {0};
    int64_t value = json_get_int(row, "value");

    if (*json_get_label(row, "project"))
        label_write(&labels, "project", json_get_label(row, "project"));
    for (size_t i = 0; i < COUNT_OF(family->labels) && family->labels[i]; i++)
        label_write(&labels, family->labels[i], json_get_label(row, i == 0 ? "a" : "b"));
    buffer_printf(out, "darn_%s", family->name);
    if (labels.size > 0)
        buffer_printf(out, "{%s}", labels.data);
    if (family->in_millionths)
        buffer_printf(out, " %" PRId64 ".%06" PRId64 "\n", value / MILLIONTHS, value % MILLIONTHS);
    else
        buffer_printf(out, " %" PRId64 "\n", value);
}

void metrics_write(Db *db, const char *state, const json_t *projects, Buffer *out) {
    profile_usage_import(db, state);
    for (const Family *family = families; family < families + COUNT_OF(families); family++) {
        SCOPED(json_release)
        json_t *rows = family->sql ? db_query(db, family->sql, DB_VALUES())
                                   : db_rows(db, "SELECT * FROM tallies WHERE name = ?", DB_TEXT(family->name));

        buffer_printf(out, "# HELP darn_%s %s\n# TYPE darn_%s %s\n", family->name, family->help, family->name,
                      text_ends_with(family->name, "_total") ? "counter" : "gauge");
        FOR_EACH_ITEM (row, rows)
            if (!projects || json_has_string(projects, json_get_label(row, "project")))
                sample_write(family, row, out);
    }
}

void metrics_prepare(Db *db, const json_t *config) {
    FOR_EACH_PAIR (name, project, json_object_get(config, "projects")) {
        db_run(db, "INSERT OR IGNORE INTO tallies VALUES ('incidents_opened_total', ?, '', '', 0)", DB_TEXT(name));
        for (int state = 0; state <= INCIDENT_NEEDS_HUMAN; state++)
            db_run(db, "INSERT OR IGNORE INTO tallies VALUES ('incidents', ?1, ?2, '', 0), (?3, ?1, ?2, '', 0)",
                   DB_TEXT(name), DB_TEXT(incident_state_name(state)),
                   DB_TEXT(state > INCIDENT_WAITING ? "incidents_ended_total" : "incidents"));
    }
}
