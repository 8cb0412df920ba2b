#include "incident/output/report.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "incident/output/view.h"
#include "store/records/rows.h"
#include "store/schema.h"

#define SQL_IS_CHOSEN "(?1 IS NULL OR project IN (SELECT value FROM json_each(?1)))"
#define SQL_ENDED "updated >= ?2 AND updated < ?3 AND NOT " SQL_IS_OPEN " AND " SQL_IS_CHOSEN
#define SQL_ENDINGS "incidents i INDEXED BY incidents_updated"
#define SCOPE(projects, period) DB_JSON(projects), DB_INT((period).since), DB_INT((period).until)

static const char *const lists[] = {"needs_human", "waiting", "working", "fixed", "promoted", "rolled_back", "unfixed"};

json_t *report_entry(Engine *engine, int64_t incident) {
    const char *console = json_get_text(engine->config, "public_url");
    json_t *entry = view_queued(engine, incident);

    if (!entry)
        return NULL;
    json_object_update_new(entry, db_row(engine->db,
                                         "SELECT failure_json ->> 'failed_check' AS failed_check,"
                                         " json_remove(failure_json -> 'culprit', '$.diff') AS culprit_json"
                                         " FROM incidents WHERE id = ?",
                                         DB_INT(incident)));
    json_object_set_new(entry, "url",
                        console ? json_sprintf("%s/#/incidents/%" PRId64, console, incident) : json_null());
    return entry;
}

static void lists_add(Engine *engine, Period period, const json_t *projects, json_t *report) {
    SCOPED(json_release)
    json_t *rows = db_rows(
        engine->db,
        "WITH shown AS (SELECT id, state FROM incidents WHERE " SQL_IS_OPEN " AND " SQL_IS_CHOSEN
        "  UNION ALL SELECT id, state FROM incidents WHERE state = 'needs-human' AND " SQL_IS_CHOSEN
        "  UNION ALL SELECT id, state FROM " SQL_ENDINGS " WHERE state <> 'needs-human' AND " SQL_ENDED "),"
        " sorted AS (SELECT id, CASE WHEN state IN ('queued', 'repairing', 'promoting') THEN 'working'"
        "  WHEN state = 'verified' THEN 'fixed' WHEN state IN ('flaky', 'infra') THEN 'unfixed'"
        "  WHEN state IN ('not-reproduced', 'superseded', 'rejected') THEN 'other'"
        "  ELSE replace(state, '-', '_') END AS list FROM shown)"
        " SELECT * FROM (SELECT id, list, count(*) OVER (PARTITION BY list) AS total,"
        "  row_number() OVER (PARTITION BY list ORDER BY id DESC) AS place FROM sorted) WHERE place <= ?4 ORDER BY id",
        SCOPE(projects, period), DB_INT(REPORT_LIST_LIMIT));
    json_t *counts = json_object();

    json_object_set_new(report, "counts", counts);
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        json_set_int(counts, lists[i], 0);
        json_object_set_new(report, lists[i], json_array());
    }
    json_set_int(counts, "other", 0);
    FOR_EACH_ITEM (row, rows) {
        json_t *list = json_object_get(report, json_get_label(row, "list"));
        json_set_int(counts, json_get_label(row, "list"), json_get_int(row, "total"));
        if (list)
            json_array_append_new(list, report_entry(engine, json_get_int(row, "id")));
    }
}

static void outcomes_add(Db *db, Period period, const json_t *projects, json_t *report) {
    json_object_update_new(report, db_row(db,
                                          "SELECT json_group_object(state, n) AS outcomes_json FROM (SELECT state,"
                                          " count(*) AS n FROM " SQL_ENDINGS " WHERE " SQL_ENDED " GROUP BY 1)",
                                          SCOPE(projects, period)));
    json_object_set_new(report, "by_project",
                        db_rows(db,
                                "SELECT project, json_group_object(state, n) AS outcomes_json FROM (SELECT project,"
                                " state, count(*) AS n FROM " SQL_ENDINGS " WHERE " SQL_ENDED " GROUP BY 1, 2)"
                                " GROUP BY 1 ORDER BY 1",
                                SCOPE(projects, period)));
    json_object_set_new(report, "by_hour",
                        rows_spell_time(db_rows(db,
                                                "SELECT time, json_group_object(state, n) AS outcomes_json FROM (SELECT"
                                                " updated / ?4 * ?4 AS time, state, count(*) AS n FROM " SQL_ENDINGS
                                                " WHERE " SQL_ENDED " GROUP BY 1, 2) GROUP BY 1 ORDER BY 1",
                                                SCOPE(projects, period), DB_INT(USEC_PER_HOUR))));
}

/* Usage and candidates have no time of their own, so they go with their incident's last change. */
static void work_add(Db *db, Period period, const json_t *projects, json_t *report) {
    json_object_set_new(report, "fixers",
                        db_rows(db,
                                "SELECT maker AS fixer, count(*) AS tried, sum(verdict = 'passed') AS passed,"
                                " sum(c.id IS i.candidate) AS won FROM " SQL_ENDINGS
                                " JOIN candidates c ON c.incident = i.id WHERE updated >= ?2 AND updated < ?3"
                                " AND " SQL_IS_CHOSEN " GROUP BY 1 ORDER BY won DESC, 1",
                                SCOPE(projects, period)));
    json_object_update_new(report,
                           db_row(db,
                                  "SELECT json_object('cpu_seconds', round(total(usage_json ->> 'cpu_seconds'), 3),"
                                  " 'peak_memory', coalesce(max(usage_json ->> 'peak_memory'), 0),"
                                  " 'disk_bytes', coalesce(sum(usage_json ->> 'disk_bytes'), 0),"
                                  " 'network_bytes', coalesce(sum(usage_json ->> 'network_bytes'), 0)) AS usage_json"
                                  " FROM " SQL_ENDINGS " WHERE updated >= ?2 AND updated < ?3 AND " SQL_IS_CHOSEN,
                                  SCOPE(projects, period)));
}

static void cost_add(Db *db, Period period, const json_t *projects, json_t *report) {
    static const char *const amounts[] = {"tokens", "micros", "turns"};
    json_t *models = db_rows(db,
                             "SELECT model, sum(tokens) AS tokens, sum(micros) AS micros, sum(turns) AS turns"
                             " FROM charges c LEFT JOIN incidents i ON i.id = c.incident"
                             " WHERE time >= ?2 AND time < ?3 AND " SQL_IS_CHOSEN " GROUP BY 1 ORDER BY 1",
                             SCOPE(projects, period));
    json_t *cost = json_object();

    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        int64_t sum = 0;
        FOR_EACH_ITEM (model, models)
            sum += json_get_int(model, amounts[i]);
        json_set_int(cost, amounts[i], sum);
    }
    json_object_set_new(report, "cost", cost);
    json_object_set_new(report, "models", models);
}

json_t *report_build(Engine *engine, Period period, const json_t *projects) {
    Db *db = engine->db;
    json_t *report = json_pack("{s:s, s:s, s:O?}", "since", timestamp_text(period.since).text, "until",
                               timestamp_text(period.until).text, "projects", projects);

    lists_add(engine, period, projects, report);
    json_object_set_new(
        report, "holds",
        rows_spell_time(db_rows(db,
                                "SELECT target, (SELECT stage FROM steps INDEXED BY steps_incident"
                                "  WHERE incident = h.incident AND target = h.target) AS stage, project,"
                                " incident, time FROM holds h LEFT JOIN incidents i ON i.id = h.incident"
                                " WHERE " SQL_IS_CHOSEN " ORDER BY time",
                                DB_JSON(projects))));
    json_object_set_new(report, "alerts", projects ? json_array() : view_alerts(db));
    outcomes_add(db, period, projects, report);
    work_add(db, period, projects, report);
    cost_add(db, period, projects, report);
    return report;
}
