#include "store/intake/upstream.h"

#include "base/quantity.h"
#include "base/text.h"
#include "store/query.h"
#include "store/schema.h"

json_t *upstream_subject(Db *db, int64_t incident) {
    return db_row(
        db,
        "SELECT i.id, source, ref, sha, checkout, coalesce(c.base, i.base) AS base, head, files_json, environment,"
        " flags_json,"
        " (SELECT json_group_array(base) FROM steps WHERE id IN (SELECT max(s.id) FROM steps s"
        "  JOIN incidents other ON other.id = s.incident WHERE other.project = i.project AND other.ref = i.ref"
        "  AND other.checkout IS NULL AND s.state = 'passed' GROUP BY s.target)) AS live_json,"
        " (SELECT json_group_array(p.sha) FROM pushes p JOIN steps s ON s.id = p.step WHERE p.incident = i.id"
        "  AND kind = 'fix' AND s.state IN ('applying', 'passed', 'covered')) AS own_json,"
        " (SELECT json_group_array(p.sha) FROM pushes p WHERE p.incident = i.id) AS pushed_json,"
        " coalesce(verified, created) AS since FROM incidents i LEFT JOIN candidates c ON c.id = i.candidate"
        " WHERE i.id = ?",
        DB_INT(incident));
}

void upstream_note_measure(Db *db, int64_t incident, const char *gate, const json_t *measure) {
    if (!measure)
        return;
    /* A repeat of the last entry replaces it. */
    db_run(db,
           "DELETE FROM staleness WHERE id = (SELECT max(id) FROM staleness WHERE incident = ?) AND gate = ?"
           " AND json_remove(measure_json, '$.age_seconds') = json_remove(?, '$.age_seconds')",
           DB_INT(incident), DB_TEXT(gate), DB_JSON(measure));
    db_run(db, "INSERT INTO staleness (incident, time, gate, measure_json) VALUES (?, ?, ?, ?)", DB_INT(incident),
           DB_INT(realtime_usec()), DB_TEXT(gate), DB_JSON(measure));
}

void upstream_note_fetch(Db *db, const json_t *subject, const json_t *measure) {
    int64_t incident = json_get_int(subject, "id");
    SCOPED(json_release) json_t *current = upstream_subject(db, incident);

    /* The fix may have been verified again while the fetch ran. */
    if (!json_equal(json_object_get(subject, "since"), json_object_get(current, "since")))
        return;
    SCOPED(json_release)
    json_t *row =
        db_row(db, "SELECT measure_json FROM staleness WHERE incident = ? ORDER BY id DESC LIMIT 1", DB_INT(incident));
    const json_t *last = json_object_get(row, "measure");

    bool moved = !text_equal(json_get_text(last, "tip"), json_get_text(measure, "tip"));
    if (moved)
        db_run(db, "UPDATE incidents SET wake = 0, setbacks = 0 WHERE id = ? AND setbacks > 0", DB_INT(incident));
    if (moved || json_get_bool(last, "environment_changed") < json_get_bool(measure, "environment_changed") ||
        json_get_bool(last, "stale") < json_get_bool(measure, "stale"))
        upstream_note_measure(db, incident, "upstream", measure);
    /* One that is waiting out a failure of its own tries again when that time is up, or the tip moves. */
    if (json_get_bool(measure, "stale"))
        db_run(db, "UPDATE incidents SET gate = 'refresh' WHERE id = ? AND state = 'waiting' AND gate = 'due'",
               DB_INT(incident));
}

void upstream_note_missing(Db *db, int64_t incident) {
    db_run(db, "UPDATE incidents SET gate = 'refresh' WHERE id = ? AND state = 'waiting' AND checkout IS NULL",
           DB_INT(incident));
}

bool upstream_note_commit(Db *db, const char *project, const char *ref, const char *sha) {
    return db_number(db,
                     "UPDATE incidents SET gate = 'refresh' WHERE " SQL_IS_OPEN " AND state = 'waiting' AND project = ?"
                     " AND ref = ? AND checkout IS NULL AND ? <> (SELECT base FROM candidates WHERE id = candidate)"
                     " RETURNING id",
                     DB_TEXT(project), DB_TEXT(ref), DB_TEXT(sha));
}
