#include "incident/lifecycle/unwind.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "incident/lifecycle/pipeline.h"
#include "stages/promote/stage.h"
#include "store/lifecycle/permits.h"

/* Failed writes before an undo is given up. The pauses between them double from one second. */
#define MOST_SETBACKS 5
/* Of one stage in one race, before the incident ends. */
#define MOST_INTERRUPTIONS 5

void unwind_begin(IncidentTxn *txn, Unwind why, const char *reason) {
    Incident *incident = &txn->incident;

    incident_set_reason(incident, "%s", reason);
    incident_note(txn->db, incident, "%s", incident->now.reason);
    incident_apply(txn->db, incident,
                   why == UNWIND_REJECT     ? EVENT_REJECT_ASKED
                   : why == UNWIND_ROLLBACK ? EVENT_ROLLBACK_ASKED
                                            : EVENT_UNDO_NEEDED);
    incident->now.unwind = why;
    incident->now.gate = GATE_STATUS_DUE;
}

static void step_give_up(IncidentTxn *txn, const Step *step, const char *cause) {
    Incident *incident = &txn->incident;

    step_set_state(txn->db, step->id, STEP_STUCK, cause);
    incident_note(txn->db, incident, "cannot undo %s: %s", step->stage, cause);
    if (incident->now.unwind == UNWIND_NONE)
        incident->now.unwind = UNWIND_INFRA;
}

static void undo_done(IncidentTxn *txn, const JobEnd *end) {
    Incident *incident = &txn->incident;
    SCOPED(step_release) Step step = step_unfinished(txn->db, incident->id);
    const char *setback = json_get_text(end->result, "again");

    /* While the host shuts down, what an undo needs may be gone. It is tried again at the next start. */
    if (!end->result && txn->engine->stopping)
        txn->engine->undo_postponed = true;
    if (!end->result && (end->lost || txn->engine->stopping))
        return;
    if (!end->result) {
        step_give_up(txn, &step, end->error);
        return;
    }
    if (setback) {
        incident_note(txn->db, incident, "undoing %s failed: %s", step.stage, setback);
        step_add_setback(txn->db, &step);
        incident->now.wake = realtime_usec() + (USEC_PER_SEC << step.setbacks);
        return;
    }
    step_set_undone(txn->db, &step);
    const StageType *type = stage_type(step.options);
    if (type && type->undoes_blindly)
        incident_note(txn->db, incident, "rolled back %s: its rollback command passed, or its deploy had not begun",
                      step.stage);
    else
        incident_note(txn->db, incident, "rolled back %s: the fix is not live in %s", step.stage, step.target);
}

static void step_undo(IncidentTxn *txn, const Step *step) {
    Incident *incident = &txn->incident;
    const StageType *type = stage_type(step->options);

    if (target_lessee(txn->db, step->target, incident->id))
        return;
    int64_t successor = step_successor(txn->db, step);
    if (successor && type && type->deploys_tree) {
        step_set_state(txn->db, step->id, STEP_COVERED, NULL);
        incident_note(txn->db, incident, "%s stays as it is: incident %" PRId64 " has replaced the fix there",
                      step->stage, successor);
        engine_wake(txn->engine);
        return;
    }
    if (type && type->undoes_blindly && step->doubt) {
        SCOPED(memory_release)
        char *cause =
            xformat("%s; see what is live, and use `darn rollback` again if that is still this fix", step->doubt);
        step_clear_doubt(txn->db, step);
        step_give_up(txn, step, cause);
        engine_wake(txn->engine);
        return;
    }
    step_set_state(txn->db, step->id, STEP_UNDOING, NULL);
    incident_set_stage(incident, step->stage);
    incident->now.wake = 0;
    json_t *spec = step_job(txn, step, "undo", undo_done);
    json_object_set_new(spec, "beneath", steps_beneath(txn->db, step, 0));
    json_object_set_new(spec, "last_try", json_boolean(step->setbacks >= MOST_SETBACKS));
    txn->task_kind = TASK_UNDO;
}

/* A step whose job was lost is undone alone, and then tried again. */
static void step_recover(IncidentTxn *txn, const Step *step) {
    Incident *incident = &txn->incident;

    if (step->state == STEP_UNDOING && txn_keeps_crashing(txn)) {
        step_give_up(txn, step, "the undo was interrupted again and again, so the target's state is unknown");
        return;
    }
    if (step->state == STEP_APPLYING && incident->now.unwind == UNWIND_NONE) {
        bool hopeless = steps_interrupted_before(txn->db, incident, step) + 1 >= MOST_INTERRUPTIONS;
        step_set_state(txn->db, step->id, STEP_APPLYING, "interrupted");
        incident_set_reason(incident, "%s was interrupted%s", step->stage, hopeless ? " again and again" : "");
        incident_note(txn->db, incident, "%s", incident->now.reason);
        if (hopeless)
            incident->now.unwind = UNWIND_INFRA;
    }
    step_undo(txn, step);
}

static IncidentEvent candidate_next(IncidentTxn *txn) {
    Incident *incident = &txn->incident;
    SCOPED(stored_candidate_release) StoredCandidate next = candidate_best(txn->db, incident);
    SCOPED(stored_candidate_release) StoredCandidate last = candidate_current(txn->db, incident);

    if (next.id) {
        incident->now.candidate = next.id;
        incident_set_reason(incident, "the fix by %s gets its turn", next.fixer);
        return EVENT_CANDIDATE_CHANGED;
    }
    incident_set_reason(incident, "%s; no candidate is left", incident->now.reason);
    return candidate_was_rejected(txn->db, incident->project, &last) ? EVENT_UNDONE_FOR_REJECTION
                                                                     : EVENT_UNDONE_FOR_ROLLBACK;
}

static IncidentEvent unwind_sequel(IncidentTxn *txn) {
    switch (txn->incident.now.unwind) {
    case UNWIND_NEXT:
        return candidate_next(txn);
    case UNWIND_SWITCH:
        return EVENT_CANDIDATE_CHANGED;
    case UNWIND_RACE:
        return EVENT_UNDONE_FOR_RACE;
    case UNWIND_REJECT:
        return EVENT_UNDONE_FOR_REJECTION;
    case UNWIND_ROLLBACK:
        return EVENT_UNDONE_FOR_ROLLBACK;
    case UNWIND_INFRA:
    case UNWIND_NONE:
        break;
    }
    return EVENT_UNDONE_FOR_INFRA;
}

static void unwind_finish(IncidentTxn *txn) {
    Incident *incident = &txn->incident;
    SCOPED(memory_release) char *stuck = steps_stuck(txn->db, incident->id);
    IncidentEvent event = stuck ? EVENT_UNDO_STUCK : unwind_sequel(txn);

    if (stuck)
        incident_set_reason(incident, "%s (undoing because: %s)", stuck, incident->now.reason);
    if (stuck || event == EVENT_UNDONE_FOR_ROLLBACK)
        holds_place(txn->db, incident);
    incident->now.unwind = UNWIND_NONE;
    incident_apply(txn->db, incident, event);
}

bool unwind_plan(IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    SCOPED(step_release) Step unfinished = step_unfinished(txn->db, incident->id);

    if (step_resumes(txn, &unfinished))
        return false;
    if (unfinished.state == STEP_UNDOING && (txn->engine->undo_postponed || incident->now.wake > realtime_usec()))
        return true;
    if (unfinished.id) {
        step_recover(txn, &unfinished);
        return true;
    }
    if (incident->now.unwind == UNWIND_NONE)
        return false;

    SCOPED(step_release) Step next = step_next_to_undo(txn->db, incident->id);
    if (next.id)
        step_undo(txn, &next);
    else
        unwind_finish(txn);
    return true;
}
