#include "store/records/views.h"

#include "store/query.h"
#include "store/schema.h"

#define SELECT_INCIDENT                                                                                                \
    "SELECT i.id, project, ref, sha, source, state, nullif(stage, '') AS stage, i.reason, created, updated, fixer,"    \
    " usage_json, digest, coalesce(flags_json, '[]') AS flags_json, coalesce(files_json, '[]') AS files_json,"         \
    " pull_json, issue_json, merged, parent, \"group\","                                                               \
    " fingerprint, (SELECT json_object('tokens', sum(tokens), 'micros', sum(micros), 'turns', sum(turns))"             \
    "  FROM charges WHERE incident = i.id GROUP BY incident) AS cost_json,"                                            \
    " coalesce((SELECT measure_json FROM staleness WHERE incident = i.id ORDER BY id DESC LIMIT 1),"                   \
    " '{\"tip\":null,\"commits_behind\":null,\"age_seconds\":null,\"overlap\":[],\"environment_changed\":false,"       \
    "\"stale\":false}') AS staleness_json FROM incidents i LEFT JOIN candidates c ON c.id = i.candidate "

json_t *view_incident(Db *db, int64_t id) {
    json_t *row = db_row(db, SELECT_INCIDENT "WHERE i.id = ?", DB_INT(id));
    int64_t age = (int64_t) realtime_usec() - json_get_int(row, "created");

    json_set_int(row, "age_seconds", age > 0 ? age / (int64_t) USEC_PER_SEC : 0);
    row_spell_time(row, "created");
    row_spell_time(row, "updated");
    return row;
}

int64_t view_incident_count(Db *db) {
    return db_number(db, "SELECT count(*) FROM incidents");
}

json_t *view_open_ids(Db *db) {
    return db_column(db, "SELECT id FROM incidents WHERE " SQL_IS_OPEN " ORDER BY state <> 'waiting', id");
}

#define SELECT_IDS(index, filter)                                                                                      \
    "SELECT id FROM incidents " index " WHERE id < ?1 " filter " ORDER BY id DESC LIMIT ?2"

/* One statement for each index, so that a page costs the same however many incidents there are. */
static json_t *ids_find(Db *db, const json_t *projects, const char *state, int64_t before, int64_t limit) {
    if (projects && state)
        return db_rows(db, SELECT_IDS("INDEXED BY incidents_by_both", "AND " SQL_IN_PROJECTS("?3") " AND state = ?4"),
                       DB_INT(before), DB_INT(limit), DB_JSON(projects), DB_TEXT(state));
    if (projects)
        return db_rows(db, SELECT_IDS("INDEXED BY incidents_by_project", "AND " SQL_IN_PROJECTS("?3")), DB_INT(before),
                       DB_INT(limit), DB_JSON(projects));
    if (state)
        return db_rows(db, SELECT_IDS("INDEXED BY incidents_by_state", "AND state = ?3"), DB_INT(before), DB_INT(limit),
                       DB_TEXT(state));
    return db_rows(db, SELECT_IDS("", ""), DB_INT(before), DB_INT(limit));
}

json_t *view_incidents(Db *db, const json_t *projects, const char *state, int64_t before, int64_t limit) {
    SCOPED(json_release) json_t *ids = ids_find(db, projects, state, before, limit);
    json_t *incidents = json_array();

    FOR_EACH_ITEM (row, ids)
        json_array_append_new(incidents, view_incident(db, json_get_int(row, "id")));
    return incidents;
}

json_t *view_patch(Db *db, int64_t candidate) {
    json_t *row = db_row(db, "SELECT patch AS patch_bytes FROM candidates WHERE id = ?", DB_INT(candidate));
    SCOPED(buffer_release) Buffer bytes = {0};

    json_bytes_read(json_object_get(row, "patch_bytes"), &bytes);
    json_object_set_new(row, "patch", json_textn(bytes.data, bytes.size));
    return row;
}

static json_t *candidates_view(Db *db, const Incident *incident) {
    json_t *rows = db_rows(db,
                           "SELECT id, fixer, verdict, reason, flags_json, files_json, digest, added, removed, rank,"
                           " round, started_msec, duration_msec, sources_json, chain_json, details_json,"
                           " dropped_json, dropped_hunks_json, coalesce(flag_reasons_json, '[]') AS flag_reasons_json,"
                           " coalesce(spent, iif(id = ?, 'current', NULL)) AS promotion FROM candidates"
                           " WHERE incident = ? AND race = ? ORDER BY id",
                           DB_INT(incident->now.candidate), DB_INT(incident->id), DB_INT(incident->now.race));

    FOR_EACH_ITEM (row, rows) {
        SCOPED(json_release) json_t *patch = view_patch(db, json_get_int(row, "id"));
        json_object_set(row, "patch", json_object_get(patch, "patch"));
        json_object_del(row, "id");
    }
    return rows;
}

json_t *view_history(Db *db, const Incident *incident) {
    json_t *events = db_rows(db, "SELECT time, text FROM events WHERE incident = ? ORDER BY id", DB_INT(incident->id));
    json_t *measures = db_rows(db, "SELECT time, gate, measure_json FROM staleness WHERE incident = ? ORDER BY id",
                               DB_INT(incident->id));

    FOR_EACH_ITEM (entry, rows_spell_time(measures)) {
        json_object_update(entry, json_object_get(entry, "measure"));
        json_object_del(entry, "measure");
    }
    return json_pack("{s:o, s:o, s:o}", "candidates", candidates_view(db, incident), "staleness_history", measures,
                     "events", rows_spell_time(events));
}

json_t *view_verdicts(Db *db, const Incident *incident) {
    json_t *after =
        db_rows(db, "SELECT fixer, digest, verdict, reason FROM candidates WHERE incident = ? AND race = ? ORDER BY id",
                DB_INT(incident->id), DB_INT(incident->now.race));
    json_t *gates = db_rows(
        db, "SELECT time, stage, target, fixer, digest, state, reason FROM steps WHERE incident = ? ORDER BY id",
        DB_INT(incident->id));

    return json_pack("{s:o, s:o}", "after", after, "gates", rows_spell_time(gates));
}

char *view_nearest_fixer(Db *db, const Incident *incident) {
    return db_text(db,
                   "SELECT fixer FROM candidates WHERE incident = ? AND race = ? AND patch <> ''"
                   " ORDER BY verdict <> 'refused', added + removed LIMIT 1",
                   DB_INT(incident->id), DB_INT(incident->now.race));
}

json_t *view_project(Db *db, const char *name) {
    return db_row(db,
                  "SELECT ?1 AS name, (SELECT person FROM pauses WHERE project IN ('', ?1)) AS paused_by,"
                  " count(*) AS open, count(*) FILTER (WHERE state = 'waiting') AS waiting"
                  " FROM incidents WHERE " SQL_IS_OPEN " AND +project = ?1",
                  DB_TEXT(name));
}

json_t *view_target(Db *db, const json_t *projects, const char *project, const char *stage, const char *target) {
    json_t *live = db_row(db,
                          "SELECT incident, fixer, digest, head AS \"commit\", time, s.doubt FROM steps s"
                          " JOIN incidents i ON i.id = incident WHERE " SQL_IS_VISIBLE(
                              "?2") " AND s.id = (SELECT max(id) FROM steps WHERE target = ?1 AND state = 'passed')",
                          DB_TEXT(target), DB_JSON(projects));
    json_t *hold = db_row(db,
                          "SELECT incident, time, iif(EXISTS (SELECT 1 FROM steps WHERE target = ?1 AND state = 'stuck'"
                          "  AND +incident = h.incident), 'true', 'false') AS stuck_json"
                          " FROM holds h LEFT JOIN incidents i ON i.id = incident"
                          " WHERE target = ?1 AND (i.id IS NULL OR " SQL_IS_VISIBLE("?2") ")",
                          DB_TEXT(target), DB_JSON(projects));
    SCOPED(json_release)
    json_t *work = db_row(db,
                          "SELECT (SELECT incident FROM steps s JOIN incidents i ON i.id = incident WHERE target = ?1"
                          "  AND s.state IN ('applying', 'failed', 'undoing') AND " SQL_IS_VISIBLE(
                              "?2") ") AS busy,"
                                    " (SELECT json_group_array(id) FROM incidents WHERE " SQL_IS_OPEN
                                    "  AND state = 'waiting' AND +project = ?3 AND stage = ?4) AS waiting_json",
                          DB_TEXT(target), DB_JSON(projects), DB_TEXT(project), DB_TEXT(stage));

    return json_pack("{s:o, s:o?, s:o?, s:O?, s:O?}", "target", json_text(target), "live", row_spell_time(live, "time"),
                     "hold", row_spell_time(hold, "time"), "busy", json_object_get(work, "busy"), "waiting",
                     json_object_get(work, "waiting"));
}

json_t *view_holds(Db *db, const json_t *projects) {
    return db_rows(
        db,
        "SELECT project, h.target, options_json FROM holds h CROSS JOIN incidents i"
        " ON i.id = h.incident JOIN steps s ON s.id = (SELECT max(id) FROM steps"
        "  WHERE incident = h.incident AND +target = h.target) WHERE " SQL_IS_VISIBLE("?1") " ORDER BY h.time",
        DB_JSON(projects));
}

json_t *view_alerts(Db *db) {
    json_t *alerts = db_rows(db,
                             "SELECT id, time, kind, subject, incident, text, iif(until > ?, until, NULL) AS until"
                             " FROM alerts WHERE closed IS NULL ORDER BY +id",
                             DB_INT(realtime_usec()));

    FOR_EACH_ITEM (alert, rows_spell_time(alerts))
        row_spell_time(alert, "until");
    return alerts;
}

/* An incident that has ended changes only through an action that is audited, so the cost follows the open ones. */
Hash view_cursor(Db *db, const json_t *projects) {
    SCOPED(json_release)
    json_t *row = db_row(
        db,
        "SELECT json_array((SELECT json_group_array(json_array(id, updated, state, stage, reason,"
        "   (SELECT max(id) FROM events WHERE incident = i.id), (SELECT max(id) FROM staleness WHERE incident = i.id),"
        "   (SELECT count(*) FROM charges WHERE incident = i.id))) FROM incidents i WHERE " SQL_IS_OPEN
        "  AND " SQL_IS_VISIBLE(
            "?1") "),"
                  " (SELECT json_group_array(json_array((SELECT max(id) FROM incidents WHERE project = p.value),"
                  "   (SELECT max(id) FROM audit WHERE project = p.value))) FROM json_each(?1) p),"
                  " (SELECT group_concat(person) FROM pauses WHERE project = ''),"
                  " iif(?1 IS NULL, json_array((SELECT max(id) FROM incidents), (SELECT max(id) FROM audit),"
                  "   (SELECT group_concat(id) FROM alerts WHERE closed IS NULL)), NULL)) AS state",
        DB_JSON(projects));

    return hash_of(json_get_label(row, "state"));
}

int64_t view_write_count(Db *db) {
    return db_number(db, "SELECT total_changes()");
}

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
