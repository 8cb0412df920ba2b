#include "incident/lifecycle/promotion.h"

#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/unwind.h"
#include "incident/records/recall.h"
#include "job/promote/promote.h"
#include "stages/promote/stage.h"
#include "stages/promote/staleness.h"
#include "store/intake/upstream.h"
#include "store/lifecycle/permits.h"
#include "store/lifecycle/pushes.h"
#include "words/phrases.h"

/* Races that upstream may force, and rebases in a row. */
#define MOST_STALE_ROUNDS 3
#define LONGEST_FIRST_PAUSE USEC_PER_MINUTE
#define PENDING_PAUSE (15 * USEC_PER_SEC)
#define MOST_DOUBLINGS 6
#define MOST_LOST_PUSHES 10

void promotion_begin(IncidentTxn *txn, const StoredCandidate *fix) {
    Incident *incident = &txn->incident;
    SCOPED(memory_release) char *flags = candidate_flag_names(fix);

    incident->now.candidate = fix->id;
    incident->now.gate = GATE_STATUS_DUE;
    incident_set_stage(incident, "verify");
    SCOPED(json_release) json_t *stages = pipeline_stages(txn);
    IncidentEvent event = json_array_size(stages) > 0 ? EVENT_FIX_ADOPTED
                          : fix->left                 ? EVENT_NO_FIX_FOUND
                                                      : EVENT_FIX_WITHOUT_STAGES;
    if (words_is_diagnosis(fix->flags))
        incident_move(txn->db, incident, event, WORDS_DIAGNOSIS ": the patch by %s passed, flagged %s", fix->fixer,
                      flags);
    else if (fix->left)
        incident_move(txn->db, incident, event, "%s has a patch, and %s", fix->fixer, fix->reason);
    else
        incident_move(txn->db, incident, event, "the fix by %s passed%s%s", fix->fixer, *flags ? ", flagged " : "",
                      flags);
}

void promotion_end(IncidentTxn *txn, IncidentEvent event, const char *reason) {
    SCOPED(memory_release) char *live = steps_live(txn->db, txn->incident.id);

    incident_move(txn->db, &txn->incident, event, "%s%s%s", reason, *live ? "; the fix stays in " : "", live);
}

static void wait_for(IncidentTxn *txn, const char *reason) {
    Incident *incident = &txn->incident;
    bool is_news = incident->now.state != INCIDENT_WAITING || !text_equal(incident->now.reason, reason);

    if (incident->now.gate == GATE_STATUS_CLEAR)
        incident->now.gate = GATE_STATUS_DUE;
    incident->now.chases = 0;
    incident->now.wake = 0;
    incident_set_reason(incident, "%s", reason);
    if (is_news)
        incident_apply(txn->db, incident, EVENT_STAGE_BLOCKED);
}

/* Waits for something that darn will not hear of, and so must try again. Each setback doubles the wait. 'entered' says
 * that this try entered a stage, and so wrote a line of history. */
static void retry_later(IncidentTxn *txn, const char *reason, bool entered) {
    Incident *incident = &txn->incident;
    uint64_t poll = txn->project->poll_usec,
             first = poll > 0 && poll < LONGEST_FIRST_PAUSE ? poll : LONGEST_FIRST_PAUSE;

    /* A night of futile tries leaves one line in the history, not hundreds. */
    if (incident->now.state != INCIDENT_WAITING)
        incident_forget_wait(txn->db, incident, reason, entered ? 1 : 0);
    wait_for(txn, reason);
    incident->now.wake = realtime_usec() + backoff_usec(first, incident->now.setbacks, MOST_DOUBLINGS);
}

/* With 'base' NULL, on the same commit. */
static void race_again(IncidentTxn *txn, const char *base, const char *reason) {
    candidate_spend(txn->db, &txn->incident, reason);
    if (++txn->incident.now.conflicts >= MOST_STALE_ROUNDS) {
        SCOPED(memory_release)
        char *why = xformat("upstream spoiled the fix %d times; last, %s", MOST_STALE_ROUNDS, reason);
        promotion_end(txn, EVENT_PROMOTION_HALTED, why);
        return;
    }
    if (base)
        incident_set_base(&txn->incident, base);
    unwind_begin(txn, UNWIND_RACE, reason);
}

static void gate_accept_rebase(IncidentTxn *txn, const GateResult *gate, const json_t *rebased) {
    Incident *incident = &txn->incident;
    SCOPED(stored_candidate_release) StoredCandidate before = candidate_current(txn->db, incident);
    bool same = text_equal(before.digest, gate->digest);

    candidate_rebase(txn->db, incident, rebased);
    incident_note(txn->db, incident, "%s%s", gate->reason,
                  same ? "" : "; the changed lines differ, so earlier approvals are void");
    SCOPED(json_release) json_t *fresh = json_deep_copy(gate->measure);
    json_object_update_new(
        fresh, json_pack("{s:b, s:b, s:i}", "stale", false, "environment_changed", false, "age_seconds", 0));
    upstream_note_measure(txn->db, incident->id, "verify", fresh);

    /* Verifying took a while, so only another look at upstream clears the gate. A busy branch could keep that up for
     * ever. */
    incident->now.gate = GATE_STATUS_DUE;
    if (incident->now.state != INCIDENT_WAITING && ++incident->now.chases >= MOST_STALE_ROUNDS)
        promotion_end(txn, EVENT_PROMOTION_HALTED, "upstream moves faster than the pipeline can finish");
}

static void gate_retry(IncidentTxn *txn, const char *cause) {
    SCOPED(memory_release) char *reason = xformat("cannot verify the fix against upstream: %s", cause);

    txn->incident.now.gate = GATE_STATUS_REFRESH;
    retry_later(txn, reason, false);
}

static void gate_done(IncidentTxn *txn, const JobEnd *end) {
    Incident *incident = &txn->incident;
    GateResult gate = gate_result_read(end->result);

    if (end->lost && !txn_keeps_crashing(txn))
        return;
    if (!end->result) {
        incident->now.setbacks = 0;
        gate_retry(txn, end->error);
        return;
    }
    /* A reload has changed the rules while the job ran. */
    SCOPED(memory_release) char *rules = staleness_rules(txn->project);
    if (!text_equal(gate.rules, rules)) {
        incident->now.gate = GATE_STATUS_REFRESH;
        return;
    }
    upstream_note_measure(txn->db, incident->id, incident->now.stage, gate.measure);
    if (gate.outcome != GATE_UNCHECKED) {
        incident->now.gate = GATE_STATUS_CLEAR;
        incident->now.setbacks = 0;
        incident->now.wake = 0;
    }

    switch (gate.outcome) {
    case GATE_UNCHECKED:
        gate_retry(txn, gate.reason);
        incident->now.setbacks++;
        break;
    case GATE_FRESH:
        if (*gate.reason)
            incident_note(txn->db, incident, "%s", gate.reason);
        break;
    case GATE_REBASED:
        gate_accept_rebase(txn, &gate, json_object_get(end->result, "candidate"));
        break;
    case GATE_CONFLICT:
    case GATE_FAILED:
        race_again(txn, incident->checkout ? NULL : json_get_label(gate.measure, "tip"), gate.reason);
        break;
    case GATE_SUPERSEDED:
        promotion_end(txn, EVENT_SUPERSEDED, gate.reason);
        break;
    case GATE_GONE:
    case GATE_SPOILED:
        promotion_end(txn, EVENT_PROMOTION_HALTED, gate.reason);
        break;
    case GATE_VANISHED:
        promotion_end(txn, EVENT_CHECKOUT_VANISHED, gate.reason);
        break;
    }
}

void promotion_fail(IncidentTxn *txn, const Step *step, const char *detail) {
    SCOPED(memory_release) char *reason = xformat("%s failed with the fix by %s: %s", step->stage, step->fixer, detail);

    step_set_state(txn->db, step->id, STEP_FAILED, detail);
    recall_forget_patch(txn->db, &txn->incident);
    candidate_spend(txn->db, &txn->incident, reason);
    unwind_begin(txn, UNWIND_NEXT, reason);
}

/* A job without a result says nothing against the candidate, and would do no better for the next one. */
static void stage_broke(IncidentTxn *txn, const Step *step, const JobEnd *end) {
    SCOPED(memory_release)
    char *reason = end->lost ? xformat("%s was interrupted again and again", step->stage)
                             : xformat("%s could not run: %s", step->stage, end->error);

    if (!end->lost)
        step_set_state(txn->db, step->id, STEP_FAILED, end->error);
    /* unwind_plan() counts the lost jobs of a step that does not resume. */
    if (!end->lost || (step_resumes(txn, step) && txn_keeps_crashing(txn)))
        unwind_begin(txn, UNWIND_INFRA, reason);
}

static void stage_pending(IncidentTxn *txn, const StageResult *result) {
    Incident *incident = &txn->incident;

    incident->now.wake = realtime_usec() + (result->wait_usec ?: PENDING_PAUSE);
    if (text_equal(incident->now.reason, result->reason))
        return;
    incident_set_reason(incident, "%s", result->reason);
    incident_note(txn->db, incident, "%s", incident->now.reason);
}

/* The gate counts its own rebases. This limit is for a remote that the gate sees standing still. */
static void push_lost(IncidentTxn *txn, const char *detail, uint64_t first_pause) {
    Incident *incident = &txn->incident;
    int64_t lost = pushes_lost(txn->db, incident->id);

    if (lost >= MOST_LOST_PUSHES) {
        SCOPED(memory_release) char *reason = xformat("%s; darn gave up after %d tries", detail, MOST_LOST_PUSHES);
        promotion_end(txn, EVENT_PROMOTION_HALTED, reason);
    } else if (first_pause > 0) {
        uint64_t pause = backoff_usec(first_pause, lost > 0 ? lost - 1 : 0, MOST_LOST_PUSHES);
        SCOPED(memory_release) char *reason = xformat("%s; trying again in %s", detail, duration_text(pause).text);
        wait_for(txn, reason);
        incident->now.wake = realtime_usec() + pause;
    } else
        incident_note(txn->db, incident, "%s", detail);
}

static void stage_done(IncidentTxn *txn, const JobEnd *end) {
    Incident *incident = &txn->incident;
    SCOPED(step_release) Step step = step_unfinished(txn->db, incident->id);
    StageResult result = stage_result_read(end->result);
    const StageType *type = stage_type(step.options);
    const char *detail = result.reason;

    if (!end->result) {
        stage_broke(txn, &step, end);
        return;
    }
    switch (result.outcome) {
    case STAGE_PASSED:
        step_set_passed(txn->db, &step, type && type->deploys_tree, detail);
        /* A held target is entered only after an approval. */
        if (hold_lift(txn->db, step.target))
            incident_note(txn->db, incident, "the approval lifts the hold on %s", step.target);
        incident_note(txn->db, incident, "%s passed with the fix by %s%s%s", step.stage, step.fixer,
                      *detail ? ": " : "", detail);
        return;
    case STAGE_HALTED:
        step_set_passed(txn->db, &step, type && type->deploys_tree, detail);
        promotion_end(txn, EVENT_PROMOTION_HALTED, detail);
        return;
    case STAGE_FAILED:
        promotion_fail(txn, &step, detail);
        return;
    case STAGE_PENDING:
        stage_pending(txn, &result);
        return;

    case STAGE_BLOCKED:
        retry_later(txn, detail, true);
        if (result.wait_usec)
            incident->now.wake = realtime_usec() + result.wait_usec;
        break;
    case STAGE_MOVED:
        push_lost(txn, detail, result.wait_usec);
        break;
    case STAGE_CONFLICT:
        race_again(txn, result.moved_to.hex, detail);
        break;
    case STAGE_SUPERSEDED:
        promotion_end(txn, EVENT_SUPERSEDED, detail);
        break;
    case STAGE_OFFERED:
        promotion_end(txn, EVENT_FIX_OFFERED, detail);
        break;
    case STAGE_REFUSED:
        promotion_end(txn, EVENT_PROMOTION_HALTED, detail);
        break;
    }
    /* The second group did not touch the target, so there is nothing to undo. */
    step_delete(txn->db, &step);
}

static void stage_run(IncidentTxn *txn, const Step *step) {
    txn->incident.now.wake = 0;
    json_t *spec = step_job(txn, step, "stage", stage_done);
    json_object_set_new(spec, "beneath", steps_beneath(txn->db, step, txn->incident.id));
    json_object_set_new(json_object_get(spec, "background"), "earlier", steps_live_of_type(txn->db, step));
}

static void stage_enter(IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    Incident *incident = &txn->incident;
    SCOPED(memory_release) char *target = pipeline_target(txn, stage);

    cap_spend(txn->db, incident, CAP_PROMOTIONS);
    SCOPED(step_release) Step step = step_insert(txn->db, incident, candidate, target, stage);
    incident->now.gate = GATE_STATUS_DUE;
    incident_move(txn->db, incident, EVENT_STAGE_ENTERED, "entering %s with the fix by %s",
                  json_get_label(stage, "name"), candidate->fixer);
    stage_run(txn, &step);
}

static void promotion_finish(IncidentTxn *txn, const StoredCandidate *candidate) {
    Incident *incident = &txn->incident;
    SCOPED(memory_release) char *live = steps_live(txn->db, incident->id);
    SCOPED(memory_release) char *push = pushes_live_reason(txn->db, incident->id);

    if (candidate->left) {
        SCOPED(memory_release) char *reason = xformat("%s has a patch, and %s", candidate->fixer, candidate->reason);
        promotion_end(txn, EVENT_PROMOTION_HALTED, reason);
        return;
    }
    if (*live && incident->trusted)
        recall_green(txn->db, incident->project, incident->ref, incident->checkout, candidate->head ?: "", "fix");
    incident_move(txn->db, incident, *live ? EVENT_PIPELINE_PASSED : EVENT_FIX_OFFERED, "the fix by %s passed %s%s%s",
                  candidate->fixer, *live ? live : "verify", push ? "; " : "", push ?: "");
}

void promotion_plan(IncidentTxn *txn) {
    Incident *incident = &txn->incident;
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, incident);
    SCOPED(step_release) Step step = step_unfinished(txn->db, incident->id);
    const json_t *stage = pipeline_next(txn, &candidate);

    if (step.id) {
        if (txn->may_start && (pushes_take_news(txn->db, step.id) || incident->now.wake <= realtime_usec()))
            stage_run(txn, &step);
        return;
    }
    if (!stage) {
        promotion_finish(txn, &candidate);
        return;
    }
    if (candidate_was_rejected(txn->db, incident->project, &candidate)) {
        const char *reason = "the same patch was rejected in another incident";
        candidate_spend(txn->db, incident, reason);
        unwind_begin(txn, UNWIND_NEXT, reason);
        return;
    }
    if (incident->now.wake > realtime_usec())
        return;

    incident_set_stage(incident, json_get_label(stage, "name"));
    const StageType *type = stage_type(stage);
    const char *refusal = type->refusal ? type->refusal(txn->project, incident->ref, incident->pull) : NULL;
    if (refusal) {
        promotion_end(txn, EVENT_FIX_OFFERED, refusal);
        return;
    }
    SCOPED(memory_release) char *pause = permit_pause(txn), *obstacle = permit_stage_obstacle(txn, stage, &candidate);
    bool at_rest = incident->now.state == INCIDENT_WAITING && incident->now.gate != GATE_STATUS_REFRESH;
    if (pause || (obstacle && (at_rest || incident->now.gate == GATE_STATUS_CLEAR)))
        wait_for(txn, pause ?: obstacle);
    else if (!txn->may_start)
        incident->now.gate = incident->now.gate == GATE_STATUS_CLEAR ? GATE_STATUS_DUE : incident->now.gate;
    else if (incident->now.gate == GATE_STATUS_CLEAR)
        stage_enter(txn, stage, &candidate);
    else {
        /* Nothing holds it back any more, unless it is only trying again by itself. */
        if (!obstacle && incident->now.wake == 0)
            incident_apply(txn->db, incident, EVENT_GATE_STARTED);
        json_object_set_new(txn_job(txn, "gate", gate_done), "subject", upstream_subject(txn->db, incident->id));
        json_object_set_new(txn->spec, "needs_tip", json_boolean(type->needs_tip));
        recall_known_failures(txn);
    }
}
