#include "incident/lifecycle/promotion.h"

#include "base/backoff.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/lifecycle/brakes.h"
#include "incident/lifecycle/candidates.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/steps.h"
#include "incident/lifecycle/unwind.h"
#include "incident/lifecycle/upstream.h"
#include "incident/records/recall.h"
#include "stages/promote/stage.h"
#include "stages/promote/staleness.h"

#define MOST_STALE_TURNS 3
#define LONGEST_NAP USEC_PER_MINUTE
#define MOST_DOUBLINGS 6
#define MOST_LOST_PUSHES 10

static void wait_for(IncidentTxn *txn, const char *reason) {
    Incident *incident = &txn->incident;
    bool is_news = incident->now.state != INCIDENT_WAITING || !text_equal(incident->now.reason, reason);

    if (incident->now.gate == GATE_CLEAR)
        incident->now.gate = GATE_DUE;
    incident->now.chases = 0;
    incident->now.wake = 0;
    incident_set_reason(incident, "%s", reason);
    if (is_news)
        incident_enter(txn->db, incident, INCIDENT_WAITING);
}

/* Waits for something that darn will not hear of, and so must try again. Each setback doubles the wait. */
static void nap(IncidentTxn *txn, const char *reason) {
    uint64_t poll = txn->project->poll_usec, first = poll > 0 && poll < LONGEST_NAP ? poll : LONGEST_NAP;

    /* A night of futile tries leaves one line in the history, not hundreds. */
    if (txn->incident.now.state != INCIDENT_WAITING)
        db_run(txn->db,
               "DELETE FROM events WHERE incident = ?1 AND id >= (SELECT id FROM (SELECT id, text FROM events"
               " WHERE incident = ?1 AND text NOT LIKE 'promoting: entering %' ORDER BY id DESC LIMIT 1)"
               " WHERE text = 'waiting: ' || ?2)",
               DB_INT(txn->incident.id), DB_TEXT(reason));
    wait_for(txn, reason);
    txn->incident.now.wake = realtime_usec() + backoff_usec(first, txn->incident.now.setbacks, MOST_DOUBLINGS);
}

void promotion_end(IncidentTxn *txn, IncidentState state, const char *reason) {
    SCOPED(memory_release) char *live = steps_live(txn);

    incident_set_reason(&txn->incident, "%s%s%s", reason, *live ? "; the fix stays in " : "", live);
    incident_enter(txn->db, &txn->incident, state);
}

/* With 'base' NULL, on the same commit. */
static void race_again(IncidentTxn *txn, const char *base, const char *reason) {
    candidate_spend(txn, reason);
    if (++txn->incident.now.conflicts >= MOST_STALE_TURNS) {
        SCOPED(memory_release)
        char *why = xformat("upstream spoiled the fix %d times; last, %s", MOST_STALE_TURNS, reason);
        promotion_end(txn, INCIDENT_NEEDS_HUMAN, why);
        return;
    }
    if (base)
        incident_set_base(&txn->incident, base);
    unwind_begin(txn, UNWIND_RACE, reason);
}

static void gate_accept_rebase(IncidentTxn *txn, const json_t *result) {
    Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *before = candidate_current(txn);
    const json_t *rebased = json_object_get(result, "candidate");
    bool same = text_equal(json_get_text(before, "digest"), json_get_text(rebased, "digest"));

    candidate_rebase(txn, rebased);
    incident_note(txn->db, incident, "%s%s", json_get_label(result, "reason"),
                  same ? "" : "; the changed lines differ, so earlier approvals are void");
    SCOPED(json_release) json_t *fresh = json_deep_copy(json_object_get(result, "measure"));
    json_object_update_new(
        fresh, json_pack("{s:b, s:b, s:i}", "stale", false, "environment_changed", false, "age_seconds", 0));
    upstream_note_measure(txn->db, incident->id, "verify", fresh);

    /* Verifying took a while, so only another look at upstream clears the gate. A busy branch could keep that up for
     * ever. */
    incident->now.gate = GATE_DUE;
    if (incident->now.state != INCIDENT_WAITING && ++incident->now.chases >= MOST_STALE_TURNS)
        promotion_end(txn, INCIDENT_NEEDS_HUMAN, "upstream moves faster than the pipeline can finish");
}

static void gate_done(IncidentTxn *txn, const JobEnd *end) {
    Incident *incident = &txn->incident;
    const char *outcome = json_get_text(end->result, "outcome"), *reason = json_get_label(end->result, "reason");
    const json_t *measure = json_object_get(end->result, "measure");

    if (end->lost && !txn_keeps_crashing(txn))
        return;
    /* A reload has changed the rules while the job ran. */
    SCOPED(memory_release) char *rules = staleness_rules(txn->project);
    if (end->result && !text_equal(json_get_text(end->result, "rules"), rules)) {
        incident->now.gate = GATE_REFRESH;
        return;
    }
    upstream_note_measure(txn->db, incident->id, incident->now.stage, measure);
    bool unchecked = text_equal(outcome, "unchecked");
    if (!unchecked)
        incident->now.setbacks = 0;
    if (!end->result || unchecked) {
        SCOPED(memory_release) char *why = xformat("cannot verify the fix against upstream: %s", end->error ?: reason);
        incident->now.gate = GATE_REFRESH;
        nap(txn, why);
        incident->now.setbacks += unchecked;
        return;
    }

    incident->now.gate = GATE_CLEAR;
    incident->now.wake = 0;
    if (text_equal(outcome, "rebased"))
        gate_accept_rebase(txn, end->result);
    else if (text_equal(outcome, "superseded"))
        promotion_end(txn, INCIDENT_SUPERSEDED, reason);
    else if (text_equal(outcome, "gone") || text_equal(outcome, "spoiled"))
        promotion_end(txn, INCIDENT_NEEDS_HUMAN, reason);
    else if (text_equal(outcome, "vanished"))
        promotion_end(txn, INCIDENT_INFRA, reason);
    else if (!text_equal(outcome, "fresh"))
        race_again(txn, incident->checkout ? NULL : json_get_label(measure, "tip"), reason);
    else if (*reason)
        incident_note(txn->db, incident, "%s", reason);
}

static void stage_lost(IncidentTxn *txn, const json_t *step) {
    SCOPED(memory_release) char *reason = xformat("%s was interrupted again and again", json_get_label(step, "stage"));

    if (step_resumes(txn, step) && txn_keeps_crashing(txn))
        unwind_begin(txn, UNWIND_INFRA, reason);
}

static void stage_pending(IncidentTxn *txn, const json_t *result) {
    Incident *incident = &txn->incident;

    incident->now.wake = realtime_usec() + ((uint64_t) json_get_int(result, "wait") ?: LONGEST_NAP / 4);
    if (text_equal(incident->now.reason, json_get_label(result, "reason")))
        return;
    incident_set_reason(incident, "%s", json_get_label(result, "reason"));
    incident_note(txn->db, incident, "%s", incident->now.reason);
}

/* The gate counts its own rebases. This limit is for a remote that the gate sees standing still. */
static void push_lost(IncidentTxn *txn, const char *detail, uint64_t first_pause) {
    Incident *incident = &txn->incident;
    int64_t lost =
        db_number(txn->db, "SELECT count(*) FROM pushes WHERE incident = ? AND NOT landed", DB_INT(incident->id));

    if (lost >= MOST_LOST_PUSHES) {
        SCOPED(memory_release) char *reason = xformat("%s; darn gave up after %d tries", detail, MOST_LOST_PUSHES);
        promotion_end(txn, INCIDENT_NEEDS_HUMAN, reason);
    } else if (first_pause > 0) {
        uint64_t pause = backoff_usec(first_pause, lost > 0 ? lost - 1 : 0, MOST_LOST_PUSHES);
        SCOPED(memory_release) char *reason = xformat("%s; trying again in %s", detail, duration_text(pause).text);
        wait_for(txn, reason);
        incident->now.wake = realtime_usec() + pause;
    } else
        incident_note(txn->db, incident, "%s", detail);
}

/* The target was not touched, so there is nothing to undo. */
static void stage_skipped(IncidentTxn *txn, const json_t *step, const json_t *result) {
    StageOutcome outcome = (StageOutcome) json_get_int(result, "outcome");
    const char *detail = json_get_label(result, "reason");

    db_run(txn->db, "DELETE FROM steps WHERE id = ?", DB_INT(json_get_int(step, "id")));
    if (outcome == STAGE_BLOCKED) {
        nap(txn, detail);
        if (json_get_int(result, "wait"))
            txn->incident.now.wake = realtime_usec() + (uint64_t) json_get_int(result, "wait");
    } else if (outcome == STAGE_MOVED)
        push_lost(txn, detail, (uint64_t) json_get_int(result, "wait"));
    else if (outcome == STAGE_CONFLICT)
        race_again(txn, json_get_label(result, "moved_to"), detail);
    else
        promotion_end(txn,
                      outcome == STAGE_SUPERSEDED ? INCIDENT_SUPERSEDED
                      : outcome == STAGE_OFFERED  ? INCIDENT_VERIFIED
                                                  : INCIDENT_NEEDS_HUMAN,
                      detail);
}

static void stage_done(IncidentTxn *txn, const JobEnd *end) {
    SCOPED(json_release) json_t *step = step_unfinished(txn);
    const char *name = json_get_label(step, "stage"), *fixer = json_get_label(step, "fixer");
    const char *detail = end->result ? json_get_label(end->result, "reason") : end->error;
    StageOutcome outcome = end->result ? (StageOutcome) json_get_int(end->result, "outcome") : STAGE_FAILED;

    if (end->lost)
        stage_lost(txn, step);
    else if (outcome == STAGE_PENDING)
        stage_pending(txn, end->result);
    else if (outcome == STAGE_HALTED) {
        step_pass(txn->db, step, detail);
        promotion_end(txn, INCIDENT_NEEDS_HUMAN, detail);
    } else if (outcome == STAGE_PASSED) {
        step_pass(txn->db, step, detail);
        permit_lift_hold(txn, json_get_label(step, "target"));
        incident_note(txn->db, &txn->incident, "%s passed with the fix by %s%s%s", name, fixer, *detail ? ": " : "",
                      detail);
    } else if (outcome == STAGE_FAILED) {
        /* A stage that could not run says nothing against the candidate, and would not run for the next one. */
        SCOPED(memory_release)
        char *reason = end->result ? xformat("%s failed with the fix by %s: %s", name, fixer, detail)
                                   : xformat("%s could not run: %s", name, detail);
        step_set_state(txn->db, step, "failed", detail);
        if (end->result) {
            recall_forget_patch(txn->db, &txn->incident);
            candidate_spend(txn, reason);
        }
        unwind_begin(txn, end->result ? UNWIND_NEXT : UNWIND_INFRA, reason);
    } else
        stage_skipped(txn, step, end->result);
}

static void stage_run(IncidentTxn *txn, const json_t *step) {
    txn->incident.now.wake = 0;
    json_t *spec = step_job(txn, step, "stage", stage_done);
    json_object_set_new(spec, "beneath", steps_beneath(txn->db, step, txn->incident.id));
    json_object_set_new(json_object_get(spec, "background"), "earlier",
                        db_rows(txn->db,
                                "SELECT id AS step, head FROM steps WHERE target = ? AND state = 'passed'"
                                " AND options_json ->> 'type' = ? ORDER BY id DESC LIMIT 1",
                                DB_TEXT(json_get_text(step, "target")),
                                DB_TEXT(json_get_text(json_object_get(step, "options"), "type"))));
}

static void stage_resume(IncidentTxn *txn, const json_t *step) {
    if (!txn->may_start)
        return;
    bool has_news = db_number(txn->db, "UPDATE pushes SET news = 0 WHERE step = ? AND news RETURNING 1",
                              DB_INT(json_get_int(step, "id")));
    if (has_news || txn->incident.now.wake <= realtime_usec())
        stage_run(txn, step);
}

static void stage_enter(IncidentTxn *txn, const json_t *stage, const json_t *candidate) {
    Incident *incident = &txn->incident;
    SCOPED(memory_release) char *target = step_target(txn, stage);
    const char *name = json_get_label(stage, "name"), *fixer = json_get_label(candidate, "fixer");

    brakes_spend(txn, "promotions");
    SCOPED(json_release)
    json_t *step = db_row(txn->db,
                          "INSERT INTO steps (incident, race, time, stage, target, options_json, fixer, digest, base,"
                          " head, state) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'applying') RETURNING *",
                          DB_INT(incident->id), DB_INT(incident->now.race), DB_INT(realtime_usec()), DB_TEXT(name),
                          DB_TEXT(target), DB_JSON(stage), DB_TEXT(fixer), DB_TEXT(json_get_text(candidate, "digest")),
                          DB_TEXT(json_get_text(candidate, "base")), DB_TEXT(json_get_text(candidate, "head")));
    incident->now.gate = GATE_DUE;
    incident_set_reason(incident, "entering %s with the fix by %s", name, fixer);
    incident_enter(txn->db, incident, INCIDENT_PROMOTING);
    stage_run(txn, step);
}

static void promotion_finish(IncidentTxn *txn, const json_t *candidate) {
    SCOPED(memory_release) char *live = steps_live(txn);
    const Incident *incident = &txn->incident;

    if (*live && json_get_int(incident->row, "trusted"))
        recall_green(txn->db, incident->project, incident->ref, incident->checkout, json_get_label(candidate, "head"),
                     "fix");
    SCOPED(json_release)
    json_t *push = db_row(txn->db,
                          "SELECT '; ' || s.reason AS words FROM steps s JOIN pushes p ON p.step = s.id"
                          " WHERE s.incident = ? AND state = 'passed' ORDER BY s.id DESC",
                          DB_INT(incident->id));
    incident_set_reason(&txn->incident, "the fix by %s passed %s%s", json_get_label(candidate, "fixer"),
                        *live ? live : "verify", json_get_label(push, "words"));
    incident_enter(txn->db, &txn->incident, *live ? INCIDENT_PROMOTED : INCIDENT_VERIFIED);
}

void promotion_plan(IncidentTxn *txn) {
    Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *candidate = candidate_current(txn), *step = step_unfinished(txn);
    const json_t *stage = pipeline_next(txn, candidate);

    if (step) {
        stage_resume(txn, step);
        return;
    }
    if (!stage) {
        promotion_finish(txn, candidate);
        return;
    }
    if (candidate_was_rejected(txn, candidate)) {
        const char *reason = "the same patch was rejected in another incident";
        candidate_spend(txn, reason);
        unwind_begin(txn, UNWIND_NEXT, reason);
        return;
    }
    if (incident->now.wake > realtime_usec())
        return;

    incident_set_stage(incident, json_get_label(stage, "name"));
    const StageType *type = stage_type(stage);
    const char *refusal =
        type->refusal ? type->refusal(txn->project, incident->ref, json_object_get(incident->row, "pull")) : NULL;
    if (refusal) {
        promotion_end(txn, INCIDENT_VERIFIED, refusal);
        return;
    }
    SCOPED(memory_release) char *pause = brakes_paused(txn), *obstacle = permit_obstacle(txn, stage, candidate);
    bool at_rest = incident->now.state == INCIDENT_WAITING && incident->now.gate != GATE_REFRESH;
    if (pause || (obstacle && (at_rest || incident->now.gate == GATE_CLEAR)))
        wait_for(txn, pause ?: obstacle);
    else if (!txn->may_start)
        incident->now.gate = incident->now.gate == GATE_CLEAR ? GATE_DUE : incident->now.gate;
    else if (incident->now.gate == GATE_CLEAR)
        stage_enter(txn, stage, candidate);
    else {
        /* Nothing holds it back any more, unless it is only trying again by itself. */
        if (!obstacle && incident->now.wake == 0)
            incident->now.state = INCIDENT_PROMOTING;
        json_object_set_new(txn_job(txn, "gate", gate_done), "subject", upstream_subject(txn->db, incident->id));
        json_object_set_new(txn->spec, "needs_tip", json_boolean(type->needs_tip));
        recall_known_failures(txn);
    }
}
