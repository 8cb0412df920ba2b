#include "store/records/report.h"

#include "store/query.h"
#include "store/records/views.h"
#include "store/schema.h"

#define SQL_IS_CHOSEN SQL_IS_VISIBLE("?1")
#define SQL_CHANGED "updated >= ?2 AND updated < ?3 AND " SQL_IS_CHOSEN
#define SQL_ENDED SQL_CHANGED " AND NOT " SQL_IS_OPEN
#define SQL_ENDINGS "incidents i INDEXED BY incidents_updated"
#define SCOPE(projects, period) DB_JSON(projects), DB_INT((period).since), DB_INT((period).until)

const char *const report_lists[] = {"needs_human", "waiting",     "working", "fixed",
                                    "promoted",    "rolled_back", "unfixed", NULL};

static void lists_add(Db *db, Period period, const json_t *projects, json_t *report) {
    SCOPED(json_release)
    json_t *rows = db_rows(
        db,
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
    for (const char *const *name = report_lists; *name; name++) {
        json_set_int(counts, *name, 0);
        json_object_set_new(report, *name, json_array());
    }
    json_set_int(counts, "other", 0);
    FOR_EACH_ITEM (row, rows) {
        json_t *list = json_object_get(report, json_get_label(row, "list"));
        json_set_int(counts, json_get_label(row, "list"), json_get_int(row, "total"));
        if (list)
            json_array_append(list, json_object_get(row, "id"));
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
                                " JOIN candidates c ON c.incident = i.id WHERE " SQL_CHANGED
                                " GROUP BY 1 ORDER BY won DESC, 1",
                                SCOPE(projects, period)));
    json_object_update_new(report,
                           db_row(db,
                                  "SELECT json_object('cpu_seconds', round(total(usage_json ->> 'cpu_seconds'), 3),"
                                  " 'peak_memory', coalesce(max(usage_json ->> 'peak_memory'), 0),"
                                  " 'disk_bytes', coalesce(sum(usage_json ->> 'disk_bytes'), 0),"
                                  " 'network_bytes', coalesce(sum(usage_json ->> 'network_bytes'), 0)) AS usage_json"
                                  " FROM " SQL_ENDINGS " WHERE " SQL_CHANGED,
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

json_t *report_read(Db *db, Period period, const json_t *projects) {
    json_t *report = json_pack("{s:s, s:s, s:O?}", "since", timestamp_text(period.since).text, "until",
                               timestamp_text(period.until).text, "projects", projects);

    lists_add(db, period, projects, report);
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

json_t *report_failure(Db *db, int64_t incident) {
    return db_row(db,
                  "SELECT failure_json ->> 'failed_check' AS failed_check,"
                  " json_remove(failure_json -> 'culprit', '$.diff') AS culprit_json FROM incidents WHERE id = ?",
                  DB_INT(incident));
}
