#include "incident/lifecycle/unwind.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/candidates.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/steps.h"
#include "stages/promote/stage.h"

/* Failed writes before an undo is given up. The pauses between them double from one second. */
#define MOST_SETBACKS 5

void unwind_begin(IncidentTxn *txn, Unwind why, const char *reason) {
    Incident *incident = &txn->incident;

    incident_set_reason(incident, "%s", reason);
    incident_note(txn->db, incident, "%s", incident->now.reason);
    incident->now.unwind = why;
    incident->now.state = INCIDENT_PROMOTING;
    incident->now.gate = GATE_DUE;
    incident->now.wake = 0;
}

static void step_give_up(IncidentTxn *txn, const json_t *step, const char *cause) {
    Incident *incident = &txn->incident;

    step_set_state(txn->db, step, "stuck", cause);
    incident_note(txn->db, incident, "cannot undo %s: %s", json_get_label(step, "stage"), cause);
    if (incident->now.unwind == UNWIND_NONE)
        incident->now.unwind = UNWIND_INFRA;
}

static void undo_done(IncidentTxn *txn, const JobEnd *end) {
    SCOPED(json_release) json_t *step = step_unfinished(txn);

    /* While the host shuts down, what an undo needs may be gone. It is tried again at the next start. */
    if (!end->result && txn->engine->stopping)
        txn->engine->undo_postponed = true;
    if (!end->result && (end->lost || txn->engine->stopping))
        return;
    if (!end->result) {
        step_give_up(txn, step, end->error);
        return;
    }
    if (json_get_text(end->result, "again")) {
        incident_note(txn->db, &txn->incident, "undoing %s failed: %s", json_get_label(step, "stage"),
                      json_get_label(end->result, "again"));
        db_run(txn->db, "UPDATE steps SET setbacks = setbacks + 1 WHERE id = ?", DB_INT(json_get_int(step, "id")));
        txn->incident.now.wake = realtime_usec() + (USEC_PER_SEC << json_get_int(step, "setbacks"));
        return;
    }
    SCOPED(json_release) json_t *covered = steps_beneath(txn->db, step, 0);
    FOR_EACH_ITEM (other, covered)
        step_set_state(txn->db, other, "undone", NULL);
    step_set_state(txn->db, step, "undone", NULL);
    const StageType *type = stage_type(json_object_get(step, "options"));
    if (type && type->undoes_blindly)
        incident_note(txn->db, &txn->incident, "rolled back %s: %s", json_get_label(step, "stage"),
                      "its rollback command passed, or its deploy had not begun");
    else
        incident_note(txn->db, &txn->incident, "rolled back %s: the fix is not live in %s",
                      json_get_label(step, "stage"), json_get_label(step, "target"));
}

static void step_undo(IncidentTxn *txn, const json_t *step) {
    const char *name = json_get_label(step, "stage"), *target = json_get_label(step, "target");
    const StageType *type = stage_type(json_object_get(step, "options"));

    if (step_lessee(txn, target))
        return;
    int64_t successor = db_number(txn->db,
                                  "SELECT incident FROM steps WHERE target = ? AND id > ? AND incident <> ?"
                                  " AND state IN ('passed', 'stuck', 'left') ORDER BY id DESC",
                                  DB_TEXT(target), DB_INT(json_get_int(step, "id")), DB_INT(txn->incident.id));
    if (successor && type && type->deploys_tree) {
        step_set_state(txn->db, step, "covered", NULL);
        incident_note(txn->db, &txn->incident, "%s stays as it is: incident %" PRId64 " has replaced the fix there",
                      name, successor);
        engine_wake(txn->engine);
        return;
    }
    if (type && type->undoes_blindly && json_get_text(step, "doubt")) {
        SCOPED(memory_release)
        char *cause = xformat("%s; see what is live, and use `darn rollback` again if that is still this fix",
                              json_get_text(step, "doubt"));
        db_run(txn->db, "UPDATE steps SET doubt = NULL WHERE id = ?", DB_INT(json_get_int(step, "id")));
        step_give_up(txn, step, cause);
        engine_wake(txn->engine);
        return;
    }
    step_set_state(txn->db, step, "undoing", NULL);
    incident_set_stage(&txn->incident, name);
    txn->incident.now.wake = 0;
    json_t *spec = step_job(txn, step, "undo", undo_done);
    json_object_set_new(spec, "beneath", steps_beneath(txn->db, step, 0));
    json_object_set_new(spec, "last_try", json_boolean(json_get_int(step, "setbacks") >= MOST_SETBACKS));
}

/* A step whose job was lost is undone alone, and then tried again. */
static void step_recover(IncidentTxn *txn, const json_t *step) {
    Incident *incident = &txn->incident;
    const char *name = json_get_label(step, "stage");

    if (text_equal(json_get_text(step, "state"), "undoing") && txn_keeps_crashing(txn)) {
        step_give_up(txn, step, "the undo was interrupted again and again, so the target's state is unknown");
        return;
    }
    if (text_equal(json_get_text(step, "state"), "applying") && incident->now.unwind == UNWIND_NONE) {
        int64_t earlier = db_number(txn->db,
                                    "SELECT count(*) FROM steps WHERE incident = ? AND race = ? AND stage = ?"
                                    " AND reason = 'interrupted'",
                                    DB_INT(incident->id), DB_INT(incident->now.race), DB_TEXT(name));
        step_set_state(txn->db, step, "applying", "interrupted");
        incident_set_reason(incident, "%s was interrupted%s", name, earlier >= 4 ? " again and again" : "");
        incident_note(txn->db, incident, "%s", incident->now.reason);
        if (earlier >= 4)
            incident->now.unwind = UNWIND_INFRA;
    }
    step_undo(txn, step);
}

static void next_candidate(IncidentTxn *txn) {
    Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *next = candidate_best(txn), *last = candidate_current(txn);

    if (next) {
        incident->now.candidate = json_get_int(next, "id");
        incident_set_reason(incident, "the fix by %s gets its turn", json_get_label(next, "fixer"));
        incident_enter(txn->db, incident, INCIDENT_PROMOTING);
        return;
    }
    bool rejected = candidate_was_rejected(txn, last);
    if (!rejected)
        permit_hold_targets(txn);
    incident_set_reason(incident, "%s; no candidate is left", incident->now.reason);
    incident_enter(txn->db, incident, rejected ? INCIDENT_REJECTED : INCIDENT_ROLLED_BACK);
}

static void unwind_finish(IncidentTxn *txn) {
    static const IncidentState sequel[] = {
        [UNWIND_SWITCH] = INCIDENT_PROMOTING,     [UNWIND_RACE] = INCIDENT_QUEUED, [UNWIND_REJECT] = INCIDENT_REJECTED,
        [UNWIND_ROLLBACK] = INCIDENT_ROLLED_BACK, [UNWIND_INFRA] = INCIDENT_INFRA,
    };
    Incident *incident = &txn->incident;
    Unwind why = incident->now.unwind;
    SCOPED(json_release)
    json_t *stuck = db_row(txn->db,
                           "SELECT group_concat('cannot undo ' || stage || ': ' || reason, '; ') AS causes FROM steps"
                           " WHERE incident = ? AND state = 'stuck'",
                           DB_INT(incident->id));
    const char *causes = json_get_text(stuck, "causes");

    incident->now.unwind = UNWIND_NONE;
    if (causes || why == UNWIND_ROLLBACK)
        permit_hold_targets(txn);
    if (causes) {
        incident_set_reason(incident, "%s (undoing because: %s)", causes, incident->now.reason);
        incident_enter(txn->db, incident, INCIDENT_NEEDS_HUMAN);
    } else if (why == UNWIND_NEXT)
        next_candidate(txn);
    else
        incident_enter(txn->db, incident, sequel[why]);
}

bool unwind_plan(IncidentTxn *txn) {
    SCOPED(json_release) json_t *step = step_unfinished(txn);

    if (step_resumes(txn, step))
        return false;
    if (text_equal(json_get_text(step, "state"), "undoing") &&
        (txn->engine->undo_postponed || txn->incident.now.wake > realtime_usec()))
        return true;
    if (step) {
        step_recover(txn, step);
        return true;
    }
    if (txn->incident.now.unwind == UNWIND_NONE)
        return false;

    /* Beneath a step that is stuck, the target is no longer what earlier steps left. */
    step = db_row(txn->db,
                  "SELECT * FROM steps s WHERE incident = ?1 AND state IN ('passed', 'failed') AND NOT EXISTS"
                  " (SELECT 1 FROM steps WHERE incident = ?1 AND state = 'stuck' AND target = s.target)"
                  " ORDER BY id DESC LIMIT 1",
                  DB_INT(txn->incident.id));
    if (step)
        step_undo(txn, step);
    else
        unwind_finish(txn);
    return true;
}
