#include "store/lifecycle/steps.h"

#include "base/quantity.h"
#include "store/query.h"
#include "store/schema.h"

/* The audit log's clock is SQLite's, which has only milliseconds. */
#define AUDIT_CLOCK_SLACK (2 * USEC_PER_MSEC)

static const char *const state_names[] = {
    [STEP_LEFT] = "left",     [STEP_APPLYING] = "applying", [STEP_PASSED] = "passed",
    [STEP_FAILED] = "failed", [STEP_UNDOING] = "undoing",   [STEP_UNDONE] = "undone",
    [STEP_STUCK] = "stuck",   [STEP_COVERED] = "covered",   NULL,
};

/* Takes over the row, which may be NULL. */
static Step step_of(json_t *row) {
    return ROW_READ(Step, row, FIELD(Step, id), FIELD(Step, incident), FIELD_ENUM(Step, state, state_names),
                    FIELD_LABEL(Step, stage), FIELD_LABEL(Step, target), FIELD(Step, options), FIELD_LABEL(Step, fixer),
                    FIELD_LABEL(Step, digest), FIELD_LABEL(Step, base), FIELD_LABEL(Step, head), FIELD(Step, race),
                    FIELD_LABEL(Step, reason), FIELD(Step, setbacks), FIELD(Step, doubt));
}

Step step_from_row(const json_t *row) {
    return step_of(json_incref((json_t *) row));
}

Step step_insert(Db *db, const Incident *incident, const StoredCandidate *candidate, const char *target,
                 const json_t *options) {
    return step_of(db_row(
        db,
        "INSERT INTO steps (incident, race, time, stage, target, options_json, fixer, digest, base, head, state)"
        " VALUES (?1, ?2, ?3, ?4 ->> 'name', ?5, ?4, ?6, ?7, ?8, ?9, 'applying') RETURNING *",
        DB_INT(incident->id), DB_INT(incident->now.race), DB_INT(realtime_usec()), DB_JSON(options), DB_TEXT(target),
        DB_TEXT(candidate->fixer), DB_TEXT(candidate->digest), DB_TEXT(candidate->base), DB_TEXT(candidate->head)));
}

void step_delete(Db *db, const Step *step) {
    db_run(db, "DELETE FROM steps WHERE id = ?", DB_INT(step->id));
}

void step_set_state(Db *db, int64_t step, StepState state, const char *reason) {
    db_run(db, "UPDATE steps SET state = ?, reason = coalesce(?, reason) WHERE id = ?", DB_TEXT(state_names[state]),
           DB_TEXT(reason), DB_INT(step));
}

void step_set_passed(Db *db, const Step *step, bool covers, const char *reason) {
    if (covers)
        db_run(
            db,
            "UPDATE steps SET state = 'covered' WHERE incident = ? AND target = ? AND stage = ? AND state = 'passed'",
            DB_INT(step->incident), DB_TEXT(step->target), DB_TEXT(step->stage));
    step_set_state(db, step->id, STEP_PASSED, reason);
}

void step_set_undone(Db *db, const Step *step) {
    SCOPED(json_release) json_t *covered = steps_beneath(db, step, 0);

    FOR_EACH_ITEM (other, covered)
        step_set_state(db, json_get_int(other, "id"), STEP_UNDONE, NULL);
    step_set_state(db, step->id, STEP_UNDONE, NULL);
}

void step_add_setback(Db *db, const Step *step) {
    db_run(db, "UPDATE steps SET setbacks = setbacks + 1 WHERE id = ?", DB_INT(step->id));
}

void step_clear_doubt(Db *db, const Step *step) {
    db_run(db, "UPDATE steps SET doubt = NULL WHERE id = ?", DB_INT(step->id));
}

void steps_unstick(Db *db, int64_t incident) {
    db_run(db, "UPDATE steps SET state = 'passed' WHERE incident = ? AND state = 'stuck'", DB_INT(incident));
}

Step step_unfinished(Db *db, int64_t incident) {
    return step_of(db_row(
        db, "SELECT * FROM steps WHERE incident = ? AND state IN ('applying', 'undoing') ORDER BY id DESC LIMIT 1",
        DB_INT(incident)));
}

Step step_live_in(Db *db, int64_t incident, const char *stage, const char *target) {
    return step_of(db_row(db,
                          "SELECT * FROM steps WHERE incident = ? AND stage = ? AND target = ? AND state = 'passed'"
                          " ORDER BY id DESC LIMIT 1",
                          DB_INT(incident), DB_TEXT(stage), DB_TEXT(target)));
}

/* Beneath a step that is stuck, the target is no longer what earlier steps left. */
Step step_next_to_undo(Db *db, int64_t incident) {
    return step_of(db_row(db,
                          "SELECT * FROM steps s WHERE incident = ?1 AND state IN ('passed', 'failed') AND NOT EXISTS"
                          " (SELECT 1 FROM steps WHERE incident = ?1 AND state = 'stuck' AND target = s.target)"
                          " ORDER BY id DESC LIMIT 1",
                          DB_INT(incident)));
}

bool steps_have(Db *db, int64_t incident, unsigned states) {
    SCOPED(json_release) json_t *rows = db_rows(db, "SELECT state FROM steps WHERE incident = ?", DB_INT(incident));

    FOR_EACH_ITEM (row, rows) {
        SCOPED(step_release) Step step = step_from_row(row);
        if (states & STEP_SET(step.state))
            return true;
    }
    return false;
}

bool steps_have_patch(Db *db, const Incident *incident, const char *fixer, const char *digest) {
    return db_number(db,
                     "SELECT 1 FROM steps WHERE incident = ? AND race = ? AND fixer = ? AND digest = ?"
                     " AND +state = 'passed'",
                     DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(fixer), DB_TEXT(digest));
}

/* An undone step no longer shows how it ended, but the audit log has an entry for each that passed or failed. */
int64_t steps_interrupted_before(Db *db, const Incident *incident, const Step *step) {
    return db_number(db,
                     "SELECT earlier - (SELECT count(*) FROM audit WHERE incident = ?1 AND stage = ?3"
                     "  AND action IN ('promote', 'gate-failed') AND time > since - ?5)"
                     " FROM (SELECT count(*) AS earlier, min(time) AS since FROM steps"
                     "  WHERE incident = ?1 AND race = ?2 AND stage = ?3 AND id < ?4)",
                     DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(step->stage), DB_INT(step->id),
                     DB_INT(AUDIT_CLOCK_SLACK));
}

char *steps_live(Db *db, int64_t incident) {
    return db_text(db,
                   "SELECT group_concat(stage, ', ') FROM (SELECT stage FROM steps WHERE incident = ?"
                   " AND state = 'passed' GROUP BY stage ORDER BY min(id))",
                   DB_INT(incident))
               ?: xstrdup("");
}

char *steps_stuck(Db *db, int64_t incident) {
    return db_text(db,
                   "SELECT group_concat('cannot undo ' || stage || ': ' || reason, '; ') FROM steps"
                   " WHERE incident = ? AND state = 'stuck'",
                   DB_INT(incident));
}

int64_t target_lessee(Db *db, const char *target, int64_t incident) {
    return db_number(db,
                     "SELECT incident FROM steps WHERE target = ? AND state IN ('applying', 'failed', 'undoing')"
                     " AND incident <> ?",
                     DB_TEXT(target), DB_INT(incident));
}

int64_t target_unwinder(Db *db, const char *target, int64_t incident) {
    return db_number(db,
                     "SELECT id FROM incidents i WHERE " SQL_IS_OPEN " AND unwind <> '' AND id <> ?"
                     " AND EXISTS (SELECT 1 FROM steps WHERE incident = i.id AND target = ?)",
                     DB_INT(incident), DB_TEXT(target));
}

int64_t step_successor(Db *db, const Step *step) {
    return db_number(db,
                     "SELECT incident FROM steps WHERE target = ? AND id > ? AND incident <> ?"
                     " AND state IN ('passed', 'stuck', 'left') ORDER BY id DESC",
                     DB_TEXT(step->target), DB_INT(step->id), DB_INT(step->incident));
}

json_t *steps_of(Db *db, int64_t incident) {
    return db_rows(db, "SELECT * FROM steps WHERE incident = ? ORDER BY id", DB_INT(incident));
}

json_t *steps_applying(Db *db, const char *project, const char *type) {
    return db_rows(db,
                   "SELECT s.* FROM steps s JOIN incidents i ON i.id = incident WHERE project = ? AND i." SQL_IS_OPEN
                   " AND s.state = 'applying' AND unwind = '' AND options_json ->> 'type' = ?",
                   DB_TEXT(project), DB_TEXT(type));
}

json_t *steps_beneath(Db *db, const Step *step, int64_t incident) {
    return db_rows(
        db,
        "SELECT id, id AS step, base, head, options_json FROM steps WHERE target = ?1 AND id < ?2"
        " AND state IN ('covered', 'passed') AND id > (SELECT coalesce(max(id), 0) FROM steps"
        "  WHERE target = ?1 AND id < ?2 AND (state IN ('stuck', 'left') OR state = 'passed' AND incident <> ?3))"
        " ORDER BY id DESC",
        DB_TEXT(step->target), DB_INT(step->id), DB_INT(incident));
}

json_t *steps_earlier(Db *db, const Step *step) {
    return db_rows(db,
                   "SELECT id AS step, head FROM steps WHERE target = ? AND id < ?"
                   " AND state IN ('passed', 'covered') ORDER BY id DESC",
                   DB_TEXT(step->target), DB_INT(step->id));
}

json_t *steps_live_of_type(Db *db, const Step *step) {
    return db_rows(db,
                   "SELECT id AS step, head FROM steps WHERE target = ? AND state = 'passed'"
                   " AND options_json ->> 'type' = ? ORDER BY id DESC LIMIT 1",
                   DB_TEXT(step->target), DB_TEXT(json_get_text(step->options, "type")));
}

json_t *step_background(Db *db, const Step *step) {
    return db_row(db,
                  "SELECT (SELECT json_group_array(sha) FROM pushes WHERE incident = ?1) AS pushed_json,"
                  " iif(EXISTS (SELECT 1 FROM steps WHERE incident = ?1 AND target = ?2"
                  "  AND state = 'passed'), 'true', 'false') AS live_json",
                  DB_INT(step->incident), DB_TEXT(step->target));
}
