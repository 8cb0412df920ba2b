#include "incident/lifecycle/steps.h"

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "incident/records/recall.h"
#include "stages/promote/stage.h"
#include "store/records/views.h"
#include "store/schema.h"

#define TIMEOUT_WITHOUT_PROJECT (10 * USEC_PER_MINUTE)

static json_t *step_background(const IncidentTxn *txn, const json_t *step) {
    static const char *const keys[] = {"pull", "jobs", "issue", "failure"};
    json_t *background = db_row(txn->db,
                                "SELECT (SELECT json_group_array(sha) FROM pushes WHERE incident = ?1) AS pushed_json,"
                                " iif(EXISTS (SELECT 1 FROM steps WHERE incident = ?1 AND target = ?2"
                                "  AND state = 'passed'), 'true', 'false') AS live_json",
                                DB_INT(txn->incident.id), DB_TEXT(json_get_text(step, "target")));

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set(background, keys[i], json_object_get(txn->incident.row, keys[i]));
    return background;
}

json_t *step_job(IncidentTxn *txn, const json_t *step, const char *job,
                 void (*done)(IncidentTxn *txn, const JobEnd *end)) {
    json_t *spec = txn_job(txn, job, done);

    if (!project_is_configured(txn->project))
        json_object_set_new(
            spec, "project",
            json_pack("{s:s, s:I}", "name", txn->incident.project, "timeout", (json_int_t) TIMEOUT_WITHOUT_PROJECT));
    recall_known_failures(txn);
    (void) incident_save(txn->db, &txn->incident);
    json_t *incident = view_incident(txn->db, txn->incident.id);
    json_object_set(incident, "fixer", json_object_get(step, "fixer"));
    json_object_set(incident, "digest", json_object_get(step, "digest"));
    json_object_set(incident, "commit", json_object_get(step, "head"));
    json_object_set_new(spec, "incident", incident);
    json_object_set_new(spec, "background", step_background(txn, step));
    json_object_set(spec, "config_file", json_object_get(txn->engine->config, "file"));
    json_object_set_new(spec, "earlier",
                        db_rows(txn->db,
                                "SELECT id AS step, head FROM steps WHERE target = ? AND id < ?"
                                " AND state IN ('passed', 'covered') ORDER BY id DESC",
                                DB_TEXT(json_get_text(step, "target")), DB_INT(json_get_int(step, "id"))));
    json_object_set(spec, "step", json_object_get(step, "id"));
    json_object_set(spec, "options", json_object_get(step, "options"));
    json_object_set(spec, "base", json_object_get(step, "base"));
    json_object_set(spec, "head", json_object_get(step, "head"));
    json_object_set_new(spec, "from_checkout", json_boolean(txn->incident.checkout));
    return spec;
}

char *step_target(const IncidentTxn *txn, const json_t *stage) {
    const Incident *incident = &txn->incident;
    const char *type = json_get_text(stage, "type");

    if (text_equal(type, "pr")) {
        SCOPED(memory_release) char *branch = stage_pr_branch(incident->id, incident->sha);
        return xformat("%s:%s", incident->project, branch);
    }
    if (text_equal(type, "push"))
        return xformat("%s:%s", incident->project, text_after(incident->ref, REF_BRANCH_PREFIX) ?: incident->ref);
    return stage_target(incident->project, stage);
}

int64_t step_lessee(const IncidentTxn *txn, const char *target) {
    return db_number(txn->db,
                     "SELECT incident FROM steps WHERE target = ? AND state IN ('applying', 'failed', 'undoing')"
                     " AND incident <> ?",
                     DB_TEXT(target), DB_INT(txn->incident.id));
}

int64_t step_unwinder(const IncidentTxn *txn, const char *target) {
    return db_number(txn->db,
                     "SELECT id FROM incidents i WHERE " SQL_IS_OPEN " AND unwind <> '' AND id <> ?"
                     " AND EXISTS (SELECT 1 FROM steps WHERE incident = i.id AND target = ?)",
                     DB_INT(txn->incident.id), DB_TEXT(target));
}

json_t *step_unfinished(const IncidentTxn *txn) {
    return db_row(
        txn->db, "SELECT * FROM steps WHERE incident = ? AND state IN ('applying', 'undoing') ORDER BY id DESC LIMIT 1",
        DB_INT(txn->incident.id));
}

bool step_resumes(const IncidentTxn *txn, const json_t *step) {
    const StageType *type = stage_type(json_object_get(step, "options"));
    return type && type->resumes && project_is_configured(txn->project) && txn->incident.now.unwind == UNWIND_NONE &&
           text_equal(json_get_text(step, "state"), "applying");
}

json_t *steps_beneath(Db *db, const json_t *step, int64_t incident) {
    return db_rows(
        db,
        "SELECT id, id AS step, base, head, options_json FROM steps WHERE target = ?1 AND id < ?2"
        " AND state IN ('covered', 'passed') AND id > (SELECT coalesce(max(id), 0) FROM steps"
        "  WHERE target = ?1 AND id < ?2 AND (state IN ('stuck', 'left') OR state = 'passed' AND incident <> ?3))"
        " ORDER BY id DESC",
        DB_TEXT(json_get_text(step, "target")), DB_INT(json_get_int(step, "id")), DB_INT(incident));
}

void step_pass(Db *db, const json_t *step, const char *reason) {
    if (stage_type(json_object_get(step, "options"))->deploys_tree)
        db_run(
            db,
            "UPDATE steps SET state = 'covered' WHERE incident = ? AND target = ? AND stage = ? AND state = 'passed'",
            DB_INT(json_get_int(step, "incident")), DB_TEXT(json_get_text(step, "target")),
            DB_TEXT(json_get_text(step, "stage")));
    step_set_state(db, step, "passed", reason);
}

void step_set_state(Db *db, const json_t *step, const char *state, const char *reason) {
    db_run(db, "UPDATE steps SET state = ?, reason = coalesce(?, reason) WHERE id = ?", DB_TEXT(state), DB_TEXT(reason),
           DB_INT(json_get_int(step, "id")));
}

char *steps_live(const IncidentTxn *txn) {
    SCOPED(json_release)
    json_t *row = db_row(txn->db,
                         "SELECT group_concat(stage, ', ') AS stages FROM (SELECT stage FROM steps WHERE incident = ?"
                         " AND state = 'passed' GROUP BY stage ORDER BY min(id))",
                         DB_INT(txn->incident.id));
    return xstrdup(json_get_label(row, "stages"));
}
