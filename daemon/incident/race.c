#include "incident/race.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/brakes.h"
#include "incident/candidates.h"
#include "incident/dispatch.h"
#include "incident/intake.h"
#include "incident/judging.h"
#include "incident/ledger.h"
#include "incident/logbook.h"
#include "incident/pipeline.h"
#include "incident/pulls.h"
#include "incident/recall.h"
#include "incident/upstream.h"
#include "store/schema.h"

static IncidentState state_without_fix(const Incident *incident, const char *outcome) {
    if (text_equal(outcome, "green"))
        return text_equal(incident->now.base, incident->sha) ? INCIDENT_NOT_REPRODUCED : INCIDENT_SUPERSEDED;
    if (text_equal(outcome, "flaky"))
        return INCIDENT_FLAKY;
    return text_equal(outcome, "infra") ? INCIDENT_INFRA : INCIDENT_UNFIXED;
}

/* A later state of the checkout has passed, or has a fix of its own, so fixes for earlier states are of no use. */
static void earlier_saves_supersede(const Turn *turn) {
    SCOPED(json_release)
    json_t *rows = db_rows(turn->db,
                           "SELECT id FROM incidents i WHERE " SQL_IS_OPEN " AND state IN ('queued', 'waiting')"
                           " AND checkout = ? AND project = ? AND ref = ? AND id < ?"
                           " AND NOT EXISTS (SELECT 1 FROM steps WHERE incident = i.id AND state = 'passed')",
                           DB_TEXT(turn->incident.checkout), DB_TEXT(turn->incident.project),
                           DB_TEXT(turn->incident.ref), DB_INT(turn->incident.id));

    FOR_EACH_ITEM (row, rows) {
        SCOPED(incident_release) Incident earlier = {0};
        (void) incident_load(turn->db, json_get_int(row, "id"), &earlier);
        engine_cancel(turn->engine, earlier.id);
        incident_set_reason(&earlier, "the checkout has moved on; see incident %" PRId64, turn->incident.id);
        incident_enter(turn->db, &earlier, INCIDENT_SUPERSEDED);
        (void) incident_save(turn->db, &earlier);
    }
}

/* The job names the base branch's incident, or else the commit that needs one. */
static void group_join(Turn *turn, const json_t *result) {
    Incident *incident = &turn->incident;
    Signal check = {.kind = SIGNAL_CHECK,
                    .project = incident->project,
                    .source = "pulls",
                    .ref = json_get_label(turn->project, "ref"),
                    .sha = json_get_label(result, "group_sha")};
    SignalReceipt group = {.incident = json_get_int(result, "group")};
    Error err = {0};

    if (!group.incident && intake_store(turn->engine, &check, 0, &group, &err) < 0) {
        incident_set_reason(incident, "%s, but %s", json_get_label(result, "reason"), err.message);
        incident_enter(turn->db, incident, INCIDENT_INFRA);
        return;
    }
    db_run(turn->db, "UPDATE incidents SET \"group\" = ? WHERE id = ?", DB_INT(group.incident), DB_INT(incident->id));
    brakes_refund(turn, "incidents");
    incident_set_reason(incident, "%s; see incident %" PRId64, json_get_label(result, "reason"), group.incident);
    incident_enter(turn->db, incident, INCIDENT_SUPERSEDED);
}

void race_adopt(Turn *turn, const json_t *best) {
    Incident *incident = &turn->incident;

    SCOPED(memory_release) char *flags = candidate_flags(best);
    incident->now.candidate = json_get_int(best, "id");
    incident->now.gate = GATE_DUE;
    incident_set_stage(incident, "verify");
    incident_set_reason(incident, "the fix by %s passed%s%s", json_get_label(best, "fixer"), *flags ? ", flagged " : "",
                        flags);
    SCOPED(json_release) json_t *stages = pipeline_stages(turn);
    incident_enter(turn->db, incident, json_array_size(stages) > 0 ? INCIDENT_PROMOTING : INCIDENT_VERIFIED);
}

static void race_done(Turn *turn, const JobEnd *end) {
    Incident *incident = &turn->incident;

    if (end->lost)
        return;
    incident_set_reason(incident, "%s", end->result ? json_get_label(end->result, "reason") : end->error);
    if (!end->result) {
        incident_enter(turn->db, incident, INCIDENT_INFRA);
        return;
    }

    recall_learn(turn, end->result);
    if (text_equal(json_get_text(end->result, "outcome"), "grouped")) {
        group_join(turn, end->result);
        return;
    }
    candidates_store(turn, end->result);
    upstream_note_measure(turn->db, incident->id, "verify", json_object_get(end->result, "measure"));
    SCOPED(json_release) json_t *best = candidate_best(turn);
    if (best || text_equal(json_get_text(end->result, "outcome"), "green"))
        earlier_saves_supersede(turn);
    if (!best) {
        IncidentState state = state_without_fix(incident, json_get_text(end->result, "outcome"));
        if (state != INCIDENT_UNFIXED || !judging_take_over(turn))
            incident_enter(turn->db, incident, state);
        return;
    }
    race_adopt(turn, best);
}

static void race_begin(Turn *turn) {
    Incident *incident = &turn->incident;

    brakes_spend(turn, "incidents");
    SCOPED(json_release)
    json_t *signals =
        db_rows(turn->db, "SELECT log FROM signals WHERE incident = ? AND log <> '' ORDER BY id", DB_INT(incident->id));
    FOR_EACH_ITEM (signal, incident->now.race == 0 ? signals : NULL)
        logbook_add(turn->engine->state, incident->id, "ci", json_get_label(signal, "log"));

    incident->now.race++;
    incident->now.candidate = 0;
    incident_set_stage(incident, "prepare");
    incident_set_reason(incident, "%s", "");
    incident_enter(turn->db, incident, INCIDENT_REPAIRING);
    (void) incident_save(turn->db, incident);
    json_object_update_new(turn_job(turn, "race", race_done),
                           json_pack("{s:I, s:s, s:s, s:s*, s:o*, s:o*}", "incident", (json_int_t) incident->id, "ref",
                                     incident->ref, "sha", incident->now.base, "checkout", incident->checkout,
                                     "rejected", candidates_rejected(turn), "subject",
                                     upstream_subject(turn->db, incident->id)));
    json_object_set_new(turn->spec, "memory", recall_memory(turn));
    pull_recall_base(turn, json_object_get(turn->spec, "memory"));
    ledger_publish(turn->engine);
    /* Nothing was seen to fail, so a pass on the warm base needs no cold rebuild. The nightly check looks for drift,
     * and a hook's report of this commit would only count as a duplicate. */
    json_object_set_new(turn->spec, "expect_green",
                        json_boolean(text_equal(incident->source, "poll") &&
                                     json_object_size(json_object_get(turn->project, "hooks")) == 0));
}

static void race_requeue(Turn *turn) {
    bool hopeless = turn_keeps_crashing(turn);

    incident_set_reason(&turn->incident, "the repair was interrupted%s", hopeless ? " again and again" : "");
    incident_enter(turn->db, &turn->incident, hopeless ? INCIDENT_INFRA : INCIDENT_QUEUED);
}

void race_plan(Turn *turn) {
    if (turn->incident.now.state == INCIDENT_REPAIRING) {
        if (!dispatch_follow(turn, race_done))
            race_requeue(turn);
        return;
    }
    SCOPED(memory_release) char *brake = brakes_on_repair(turn) ?: pull_awaits(turn);
    if (brake) {
        incident_set_reason(&turn->incident, "%s", brake);
        dispatch_withdraw(turn, brake);
    } else if (!dispatch_applies(turn)) {
        dispatch_withdraw(turn, "the repair runs on this host");
        if (turn->may_start)
            race_begin(turn);
    } else if (dispatch_plan(turn)) {
        race_begin(turn);
        dispatch_begin(turn);
    }
}

void race_restart(Db *db, Incident *incident) {
    IncidentProgress *now = &incident->now;

    db_run(db, "UPDATE steps SET state = 'left' WHERE incident = ? AND state = 'stuck'", DB_INT(incident->id));
    db_run(db, "DELETE FROM approvals WHERE incident = ?", DB_INT(incident->id));
    db_run(db, "UPDATE incidents SET judging = 0 WHERE id = ?", DB_INT(incident->id));
    dispatch_forgive(db, incident);
    now->conflicts = now->chases = now->crashes = now->setbacks = now->candidate = 0;
    incident_set_base(incident, incident->sha);
    incident_set_stage(incident, "");
    incident_enter(db, incident, INCIDENT_QUEUED);
}
