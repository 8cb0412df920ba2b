#include "incident/lifecycle/upstream.h"

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/intake.h"
#include "stages/race/submitted.h"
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

static void refs_add(json_t *refs, const char *ref) {
    if (text_after(ref, "refs/") && !json_has_string(refs, ref))
        json_array_append_new(refs, json_text(ref));
}

json_t *upstream_spec(Engine *engine, const Project *project, bool is_poll) {
    SCOPED(json_release) json_t *spec = engine_spec(engine, "fetch", project);
    const char *name = project->name;
    json_t *refs = json_array(), *subjects = json_array();
    Db *db = engine->db;

    db_begin(db);
    json_t *requests = db_rows(
        db, "SELECT id, source, ref FROM signals WHERE result IS NULL AND project = ? ORDER BY id", DB_TEXT(name));
    SCOPED(json_release)
    json_t *open = db_rows(db, "SELECT id, ref FROM incidents WHERE " SQL_IS_OPEN " AND project = ?", DB_TEXT(name));
    /* First, because the rules that a fix is measured by come from it. */
    if (is_poll || json_array_size(open) > 0)
        refs_add(refs, project->ref);
    FOR_EACH_ITEM (request, requests)
        refs_add(refs, json_get_label(request, "ref"));
    FOR_EACH_ITEM (row, open) {
        refs_add(refs, json_get_label(row, "ref"));
        json_array_append_new(subjects, upstream_subject(db, json_get_int(row, "id")));
    }
    db_rollback(db);

    json_object_update_new(spec, json_pack("{s:o, s:o, s:o, s:b}", "refs", refs, "subjects", subjects, "requests",
                                           requests, "is_poll", is_poll));
    return json_array_size(refs) > 0 ? MOVE(spec) : NULL;
}

static void measure_record(Db *db, const json_t *subject, const json_t *measure) {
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

static void request_serve(Engine *engine, const char *project, const json_t *request, const JobEnd *end) {
    const char *ref = json_get_label(request, "ref");
    const json_t *answer = json_object_get(json_object_get(end->result, "tips"), ref);
    Signal signal = {.kind = SIGNAL_CHECK,
                     .project = project,
                     .source = json_get_label(request, "source"),
                     .ref = ref,
                     .sha = json_get_text(answer, "tip")};
    SignalReceipt receipt;
    Error err = {0};

    if (signal.sha && intake_store(engine, &signal, json_get_int(request, "id"), &receipt, &err) >= 0)
        return;
    const char *reason = signal.sha ? err.message : end->result ? json_get_label(answer, "error") : end->error;
    log_error("%s: %s opened no incident: %s", project, signal.source, reason);
    db_run(engine->db, "UPDATE signals SET result = ?, reason = ? WHERE id = ?",
           DB_TEXT(signal.sha || json_get_bool(answer, "missing") ? "refused" : "failed"), DB_TEXT(reason),
           DB_INT(json_get_int(request, "id")));
}

/* A branch with an open incident gets no second one: that fix is being kept fresh against the same tip. */
static void tip_check(Engine *engine, const Project *project, const json_t *tips) {
    Signal signal = {.kind = SIGNAL_FAILURE, .project = project->name, .source = "poll", .ref = project->ref};
    SignalReceipt receipt;

    signal.sha = json_get_text(json_object_get(tips, signal.ref), "tip");
    if (signal.sha &&
        !db_number(engine->db, "SELECT 1 FROM incidents WHERE project = ? AND ref = ? AND identity = ?",
                   DB_TEXT(signal.project), DB_TEXT(signal.ref), DB_TEXT(signal.sha)) &&
        !db_number(engine->db,
                   "SELECT 1 FROM incidents WHERE " SQL_IS_OPEN " AND project = ? AND ref = ? AND checkout IS NULL"
                   " AND source <> '" SUBMITTED_SOURCE "'",
                   DB_TEXT(signal.project), DB_TEXT(signal.ref)) &&
        !db_number(
            engine->db,
            "SELECT 1 FROM incidents i LEFT JOIN candidates c ON c.id = i.candidate WHERE project = ? AND ref = ?"
            " AND checkout IS NULL AND ? IN (i.base, c.base) AND source <> '" SUBMITTED_SOURCE "'",
            DB_TEXT(signal.project), DB_TEXT(signal.ref), DB_TEXT(signal.sha)))
        (void) intake_store(engine, &signal, 0, &receipt, &(Error){0});
}

int upstream_record(Engine *engine, const json_t *spec, const JobEnd *end, Error *err) {
    SCOPED(project_release) Project *project = project_new(json_object_get(spec, "project"));
    const json_t *tips = json_object_get(end->result, "tips");
    const char *name = project->name;

    db_begin(engine->db);
    FOR_EACH_ITEM (item, json_object_get(end->result, "measures"))
        measure_record(engine->db, json_object_get(item, "subject"), json_object_get(item, "measure"));
    FOR_EACH_ITEM (subject, json_object_get(spec, "subjects"))
        if (json_get_bool(json_object_get(tips, json_get_label(subject, "ref")), "missing"))
            db_run(engine->db,
                   "UPDATE incidents SET gate = 'refresh' WHERE id = ? AND state = 'waiting' AND checkout IS NULL",
                   DB_INT(json_get_int(subject, "id")));
    FOR_EACH_ITEM (request, json_object_get(spec, "requests"))
        request_serve(engine, name, request, end);
    if (json_get_bool(spec, "is_poll") && project->poll_check)
        tip_check(engine, project, tips);
    engine_wake(engine);
    return db_commit(engine->db, err);
}
