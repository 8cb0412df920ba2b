#include "incident/lifecycle/race.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/intake.h"
#include "incident/lifecycle/brakes.h"
#include "incident/lifecycle/candidates.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/pulls.h"
#include "incident/lifecycle/submission_verify.h"
#include "incident/lifecycle/upstream.h"
#include "incident/records/logbook.h"
#include "incident/records/recall.h"
#include "incident/workers/worker_plan.h"
#include "store/records/model_costs.h"
#include "store/schema.h"

static IncidentState state_without_fix(const Incident *incident, const char *outcome) {
    if (text_equal(outcome, "green"))
        return text_equal(incident->now.base, incident->sha) ? INCIDENT_NOT_REPRODUCED : INCIDENT_SUPERSEDED;
    if (text_equal(outcome, "flaky"))
        return INCIDENT_FLAKY;
    return text_equal(outcome, "infra") ? INCIDENT_INFRA : INCIDENT_UNFIXED;
}

/* A later state of the checkout has passed, or has a fix of its own, so fixes for earlier states are of no use. */
static void earlier_saves_supersede(const IncidentTxn *txn) {
    SCOPED(json_release)
    json_t *rows = db_rows(txn->db,
                           "SELECT id FROM incidents i WHERE " SQL_IS_OPEN " AND state IN ('queued', 'waiting')"
                           " AND checkout = ? AND project = ? AND ref = ? AND id < ?"
                           " AND NOT EXISTS (SELECT 1 FROM steps WHERE incident = i.id AND state = 'passed')",
                           DB_TEXT(txn->incident.checkout), DB_TEXT(txn->incident.project), DB_TEXT(txn->incident.ref),
                           DB_INT(txn->incident.id));

    FOR_EACH_ITEM (row, rows) {
        SCOPED(incident_release) Incident earlier = {0};
        (void) incident_load(txn->db, json_get_int(row, "id"), &earlier);
        engine_cancel(txn->engine, earlier.id);
        incident_set_reason(&earlier, "the checkout has moved on; see incident %" PRId64, txn->incident.id);
        incident_enter(txn->db, &earlier, INCIDENT_SUPERSEDED);
        (void) incident_save(txn->db, &earlier);
    }
}

/* The job names the base branch's incident, or else the commit that needs one. */
static void group_join(IncidentTxn *txn, const json_t *result) {
    Incident *incident = &txn->incident;
    Signal check = {.kind = SIGNAL_CHECK,
                    .project = incident->project,
                    .source = "pulls",
                    .ref = txn->project->ref,
                    .sha = json_get_label(result, "group_sha")};
    SignalReceipt group = {.incident = json_get_int(result, "group")};
    Error err = {0};

    if (!group.incident && intake_store(txn->engine, &check, 0, &group, &err) < 0) {
        incident_set_reason(incident, "%s, but %s", json_get_label(result, "reason"), err.message);
        incident_enter(txn->db, incident, INCIDENT_INFRA);
        return;
    }
    db_run(txn->db, "UPDATE incidents SET \"group\" = ? WHERE id = ?", DB_INT(group.incident), DB_INT(incident->id));
    brakes_refund(txn, "incidents");
    incident_set_reason(incident, "%s; see incident %" PRId64, json_get_label(result, "reason"), group.incident);
    incident_enter(txn->db, incident, INCIDENT_SUPERSEDED);
}

void race_adopt(IncidentTxn *txn, const json_t *best) {
    Incident *incident = &txn->incident;

    SCOPED(memory_release) char *flags = candidate_flags(best);
    incident->now.candidate = json_get_int(best, "id");
    incident->now.gate = GATE_DUE;
    incident_set_stage(incident, "verify");
    incident_set_reason(incident, "the fix by %s passed%s%s", json_get_label(best, "fixer"), *flags ? ", flagged " : "",
                        flags);
    SCOPED(json_release) json_t *stages = pipeline_stages(txn);
    incident_enter(txn->db, incident, json_array_size(stages) > 0 ? INCIDENT_PROMOTING : INCIDENT_VERIFIED);
}

static void race_done(IncidentTxn *txn, const JobEnd *end) {
    Incident *incident = &txn->incident;

    if (end->lost)
        return;
    incident_set_reason(incident, "%s", end->result ? json_get_label(end->result, "reason") : end->error);
    if (!end->result) {
        incident_enter(txn->db, incident, INCIDENT_INFRA);
        return;
    }

    recall_learn(txn, end->result);
    if (text_equal(json_get_text(end->result, "outcome"), "grouped")) {
        group_join(txn, end->result);
        return;
    }
    candidates_store(txn, end->result);
    upstream_note_measure(txn->db, incident->id, "verify", json_object_get(end->result, "measure"));
    SCOPED(json_release) json_t *best = candidate_best(txn);
    if (best || text_equal(json_get_text(end->result, "outcome"), "green"))
        earlier_saves_supersede(txn);
    if (!best) {
        IncidentState state = state_without_fix(incident, json_get_text(end->result, "outcome"));
        if (state != INCIDENT_UNFIXED || !submission_verify_take_over(txn))
            incident_enter(txn->db, incident, state);
        return;
    }
    race_adopt(txn, best);
}

static void race_begin(IncidentTxn *txn) {
    Incident *incident = &txn->incident;

    brakes_spend(txn, "incidents");
    SCOPED(json_release)
    json_t *signals =
        db_rows(txn->db, "SELECT log FROM signals WHERE incident = ? AND log <> '' ORDER BY id", DB_INT(incident->id));
    FOR_EACH_ITEM (signal, incident->now.race == 0 ? signals : NULL)
        logbook_add(txn->engine->state, incident->id, "ci", json_get_label(signal, "log"));

    incident->now.race++;
    incident->now.candidate = 0;
    incident_set_stage(incident, "prepare");
    incident_set_reason(incident, "%s", "");
    incident_enter(txn->db, incident, INCIDENT_REPAIRING);
    (void) incident_save(txn->db, incident);
    json_object_update_new(txn_job(txn, "race", race_done),
                           json_pack("{s:I, s:s, s:s, s:s*, s:o*, s:o*}", "incident", (json_int_t) incident->id, "ref",
                                     incident->ref, "sha", incident->now.base, "checkout", incident->checkout,
                                     "rejected", candidates_rejected(txn), "subject",
                                     upstream_subject(txn->db, incident->id)));
    json_object_set_new(txn->spec, "memory", recall_memory(txn));
    pull_recall_base(txn, json_object_get(txn->spec, "memory"));
    model_costs_publish(txn->engine->db, txn->engine->state);
    /* Nothing was seen to fail, so a pass on the warm base needs no cold rebuild. The nightly check looks for drift,
     * and a hook's report of this commit would only count as a duplicate. */
    json_object_set_new(
        txn->spec, "expect_green",
        json_boolean(text_equal(incident->source, "poll") && json_object_size(txn->project->hooks) == 0));
}

static void race_requeue(IncidentTxn *txn) {
    bool hopeless = txn_keeps_crashing(txn);

    incident_set_reason(&txn->incident, "the repair was interrupted%s", hopeless ? " again and again" : "");
    incident_enter(txn->db, &txn->incident, hopeless ? INCIDENT_INFRA : INCIDENT_QUEUED);
}

void race_plan(IncidentTxn *txn) {
    if (txn->incident.now.state == INCIDENT_REPAIRING) {
        if (!worker_plan_follow(txn, race_done))
            race_requeue(txn);
        return;
    }
    SCOPED(memory_release) char *brake = brakes_on_repair(txn) ?: pull_awaits(txn);
    if (brake) {
        incident_set_reason(&txn->incident, "%s", brake);
        worker_plan_withdraw(txn, brake);
    } else if (!worker_plan_applies(txn)) {
        worker_plan_withdraw(txn, "the repair runs on this host");
        if (txn->may_start)
            race_begin(txn);
    } else if (worker_plan_offer(txn)) {
        race_begin(txn);
        worker_plan_begin(txn);
    }
}

void race_restart(Db *db, Incident *incident) {
    IncidentProgress *now = &incident->now;

    db_run(db, "UPDATE steps SET state = 'left' WHERE incident = ? AND state = 'stuck'", DB_INT(incident->id));
    db_run(db, "DELETE FROM approvals WHERE incident = ?", DB_INT(incident->id));
    db_run(db, "UPDATE incidents SET judging = 0 WHERE id = ?", DB_INT(incident->id));
    worker_plan_forgive(db, incident);
    now->conflicts = now->chases = now->crashes = now->setbacks = now->candidate = 0;
    incident_set_base(incident, incident->sha);
    incident_set_stage(incident, "");
    incident_enter(db, incident, INCIDENT_QUEUED);
}
