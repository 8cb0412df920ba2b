#include "incident/lifecycle/race.h"

#include <inttypes.h>

#include "base/text.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/promotion.h"
#include "incident/lifecycle/pulls.h"
#include "incident/lifecycle/signals.h"
#include "incident/lifecycle/submissions.h"
#include "incident/records/logbook.h"
#include "incident/records/recall.h"
#include "incident/records/warming.h"
#include "incident/workers/worker_plan.h"
#include "stages/race/repair_result.h"
#include "store/intake/upstream.h"
#include "store/lifecycle/permits.h"
#include "store/records/model_costs.h"

static IncidentEvent event_without_fix(const Incident *incident, RepairOutcome outcome) {
    switch (outcome) {
    case REPAIR_GREEN:
        return text_equal(incident->now.base, incident->sha) ? EVENT_CHECK_PASSED : EVENT_SUPERSEDED;
    case REPAIR_FLAKY:
        return EVENT_CHECK_FLAKED;
    case REPAIR_GROUPED:
        return EVENT_SUPERSEDED;
    case REPAIR_UNFIXED:
    case REPAIR_NEEDS_REVIEW:
    case REPAIR_PARTIAL:
    case REPAIR_FIXED: /* Its patches were rejected while it ran. */
        return EVENT_NO_FIX_FOUND;
    case REPAIR_INFRA:
        break;
    }
    return EVENT_RACE_FAILED;
}

/* A later state of the checkout has passed, or has a fix of its own, so fixes for earlier states are of no use. */
static void earlier_saves_supersede(const IncidentTxn *txn) {
    SCOPED(json_release) json_t *rows = incidents_of_earlier_saves(txn->db, &txn->incident);

    FOR_EACH_ITEM (row, rows) {
        SCOPED(incident_release) Incident earlier = {0};
        (void) incident_load(txn->db, json_get_int(row, "id"), &earlier);
        engine_cancel(txn->engine, earlier.id);
        incident_move(txn->db, &earlier, EVENT_SUPERSEDED, "the checkout has moved on; see incident %" PRId64,
                      txn->incident.id);
        (void) incident_save(txn->db, &earlier);
    }
}

/* The job names the base branch's incident, or else the commit that needs one. */
static void group_join(IncidentTxn *txn, const RepairResult *result) {
    Incident *incident = &txn->incident;
    Signal check = {.kind = SIGNAL_CHECK,
                    .project = incident->project,
                    .source = "pulls",
                    .ref = txn->project->ref,
                    .sha = result->group_sha ?: ""};
    SignalReceipt group = {.incident = result->group};
    Error err = {0};

    if (!group.incident && signal_take(txn->engine, &check, 0, &group, &err) < 0) {
        incident_move(txn->db, incident, EVENT_RACE_FAILED, "%s, but %s", result->reason, err.message);
        return;
    }
    incident_store_group(txn->db, incident, group.incident);
    cap_refund(txn->db, incident, CAP_INCIDENTS);
    incident_move(txn->db, incident, EVENT_SUPERSEDED, "%s; see incident %" PRId64, result->reason, group.incident);
}

static void race_done(IncidentTxn *txn, const JobEnd *end) {
    Incident *incident = &txn->incident;
    SCOPED(repair_result_release) RepairResult result = repair_result_read(end->result);

    if (end->lost)
        return;
    incident_set_reason(incident, "%s", end->error ?: result.reason);
    if (!end->result) {
        incident_apply(txn->db, incident, EVENT_RACE_FAILED);
        return;
    }

    recall_learn(txn, &result);
    if (result.filled_caches)
        warming_want(txn->engine, incident->project, incident->ref);
    if (result.outcome == REPAIR_GROUPED) {
        group_join(txn, &result);
        return;
    }
    candidates_store(txn->db, incident, end->result);
    upstream_note_measure(txn->db, incident->id, "verify", result.measure);
    SCOPED(stored_candidate_release) StoredCandidate best = candidate_best(txn->db, incident);
    if (best.id || result.outcome == REPAIR_GREEN)
        earlier_saves_supersede(txn);
    IncidentEvent event = event_without_fix(incident, result.outcome);
    if (best.id)
        promotion_begin(txn, &best);
    else if (event != EVENT_NO_FIX_FOUND || !submissions_take_over(txn))
        incident_apply(txn->db, incident, event);
}

static void race_begin(IncidentTxn *txn) {
    Incident *incident = &txn->incident;

    cap_spend(txn->db, incident, CAP_INCIDENTS);
    SCOPED(json_release) json_t *signals = incident->now.race == 0 ? incident_signal_logs(txn->db, incident) : NULL;
    FOR_EACH_ITEM (signal, signals)
        logbook_add(txn->engine->state, incident->id, "ci", json_get_label(signal, "log"));

    incident->now.race++;
    incident->now.candidate = 0;
    incident_set_stage(incident, "prepare");
    incident_move(txn->db, incident, EVENT_RACE_STARTED, "%s", "");
    (void) incident_save(txn->db, incident);
    json_object_update_new(txn_job(txn, "race", race_done),
                           json_pack("{s:I, s:s, s:s, s:s*, s:o*, s:o*}", "incident", (json_int_t) incident->id, "ref",
                                     incident->ref, "sha", incident->now.base, "checkout", incident->checkout,
                                     "rejected", candidates_rejected(txn->db, incident->project), "subject",
                                     upstream_subject(txn->db, incident->id)));
    json_object_set_new(txn->spec, "memory", recall_memory(txn));
    json_object_set_new(txn->spec, "job_choice", recall_job_choice(incident));
    pull_recall_base(txn, json_object_get(txn->spec, "memory"));
    model_costs_publish(txn->engine->db, txn->engine->state);
    /* Nothing was seen to fail, so a pass on the warm base needs no cold rebuild. The nightly check looks for drift,
     * and a hook's report of this commit would only count as a duplicate. */
    json_object_set_new(
        txn->spec, "expect_green",
        json_boolean(text_equal(incident->source, "poll") && json_object_size(txn->project->hooks) == 0));
}

void race_plan(IncidentTxn *txn) {
    if (txn->incident.now.state == INCIDENT_REPAIRING) {
        if (worker_plan_follow(txn, race_done))
            return;
        bool hopeless = txn_keeps_crashing(txn);
        incident_move(txn->db, &txn->incident, hopeless ? EVENT_RACE_FAILED : EVENT_RACE_INTERRUPTED,
                      "the repair was interrupted%s", hopeless ? " again and again" : "");
        return;
    }
    SCOPED(memory_release) char *brake = permit_race_obstacle(txn) ?: pull_awaits(txn);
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
