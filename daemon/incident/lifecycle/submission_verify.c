#include "incident/lifecycle/submission_verify.h"

#include "base/text.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/promotion.h"
#include "incident/records/recall.h"
#include "stages/race/submitted.h"
#include "store/intake/upstream.h"
#include "store/records/profile_usage.h"

#define MOST_TRIES 5

bool incident_is_change(const Incident *incident) {
    return text_equal(incident->source, SUBMITTED_SOURCE);
}

void submission_verify_begin(Db *db, Incident *incident) {
    incident_store_judging(db, incident, true);
    incident_set_stage(incident, "");
    incident_set_reason(incident, "a submitted patch is to be verified");
    incident_apply(db, incident, EVENT_PATCH_SUBMITTED);
}

/* The one that has a job under way stays first, whatever is submitted meanwhile. */
static json_t *pending_first(const IncidentTxn *txn) {
    return db_row(txn->db,
                  "SELECT id, name, profile, title, tries FROM submissions WHERE incident = ? AND race IS NOT ?"
                  " ORDER BY tries DESC, id LIMIT 1",
                  DB_INT(txn->incident.id), DB_INT(txn->incident.now.race));
}

static void verdict_store(IncidentTxn *txn, const json_t *submission, const json_t *candidate) {
    const char *verdict = json_get_label(candidate, "verdict"), *reason = json_get_label(candidate, "reason");

    db_run(txn->db,
           "UPDATE submissions SET race = ?, tries = 0, verdict = ?, reason = ?, digest = coalesce(digest, ?)"
           " WHERE id = ?",
           DB_INT(txn->incident.now.race), DB_TEXT(verdict), DB_TEXT(reason),
           DB_TEXT(json_get_text(candidate, "digest")), DB_INT(json_get_int(submission, "id")));
    incident_note(txn->db, &txn->incident, "the patch %s: %s%s%s", json_get_label(submission, "name"), verdict,
                  *reason ? ": " : "", reason);
}

static void error_store(IncidentTxn *txn, const json_t *submission, const char *reason) {
    SCOPED(json_release) json_t *candidate = json_pack("{s:s, s:o}", "verdict", "error", "reason", json_text(reason));
    verdict_store(txn, submission, candidate);
}

static void usage_charge(Db *db, const char *profile, const json_t *usage) {
    if (profile)
        profile_charge(
            db, profile,
            &(ProfileCharge){.cpu_usec = (int64_t) (json_number_value(json_object_get(usage, "cpu_seconds")) * 1e6),
                             .network_bytes = json_get_int(usage, "network_bytes"),
                             .disk_bytes = json_get_int(usage, "disk_bytes"),
                             .peak_memory = json_get_int(usage, "peak_memory")});
}

static void verify_done(IncidentTxn *txn, const JobEnd *end) {
    SCOPED(json_release) json_t *submission = pending_first(txn), *result = json_deep_copy(end->result);

    if (end->lost)
        return;
    usage_charge(txn->db, json_get_text(submission, "profile"), json_object_get(result, "usage"));
    if (json_array_size(json_object_get(result, "candidates")) == 0) {
        error_store(txn, submission, result ? json_get_label(result, "reason") : end->error);
        return;
    }
    candidates_append(txn->db, &txn->incident, json_get_text(submission, "name"), result);
    verdict_store(txn, submission, json_array_get(json_object_get(result, "candidates"), 0));
    if (!incident_is_change(&txn->incident) || txn->incident.now.candidate)
        return;
    /* No fixer works on this incident, so none with the same failure may be grouped under it. */
    json_object_del(result, "fingerprint");
    recall_learn(txn, result);
    upstream_note_measure(txn->db, txn->incident.id, "verify", json_object_get(result, "measure"));
}

static void verify_start(IncidentTxn *txn, json_t *submission) {
    const Incident *incident = &txn->incident;

    if (json_get_int(submission, "tries") >= MOST_TRIES) {
        error_store(txn, submission, "its verification was interrupted again and again");
        engine_wake(txn->engine);
        return;
    }
    json_object_update_new(submission,
                           db_row(txn->db, "UPDATE submissions SET tries = tries + 1 WHERE id = ? RETURNING files_json",
                                  DB_INT(json_get_int(submission, "id"))));
    json_object_set_new(submission, "is_change", json_boolean(incident_is_change(incident)));
    json_object_update_new(txn_job(txn, "submission", verify_done),
                           json_pack("{s:I, s:s, s:s, s:s*, s:o*, s:o*, s:o*, s:b, s:O}", "incident",
                                     (json_int_t) incident->id, "ref", incident->ref, "sha", incident->now.base,
                                     "checkout", incident->checkout, "rejected",
                                     candidates_rejected(txn->db, incident->project), "subject",
                                     upstream_subject(txn->db, incident->id), "memory", recall_memory(txn),
                                     "expect_green", incident_is_change(incident), "submission", submission));
}

static void verifying_end(IncidentTxn *txn) {
    Incident *incident = &txn->incident;
    SCOPED(stored_candidate_release) StoredCandidate best = candidate_best(txn->db, incident);
    SCOPED(json_release)
    json_t *last = db_row(txn->db, "SELECT name, verdict, reason FROM submissions WHERE incident = ? ORDER BY id DESC",
                          DB_INT(incident->id));
    const char *verdict = json_get_label(last, "verdict");

    incident_store_judging(txn->db, incident, false);
    if (best.id) {
        promotion_begin(txn, &best);
        return;
    }
    incident_set_reason(incident, "the patch %s: %s: %s", json_get_label(last, "name"), verdict,
                        json_get_label(last, "reason"));
    incident_apply(txn->db, incident,
                   incident_is_change(incident) && text_equal(verdict, "error") ? EVENT_RACE_FAILED
                                                                                : EVENT_NO_FIX_FOUND);
}

bool submission_verify_plan(IncidentTxn *txn) {
    Incident *incident = &txn->incident;

    if (!incident->judging) {
        if (!incident_is_change(incident))
            return false;
        incident->now.race++;
        incident->now.candidate = 0;
        incident_store_judging(txn->db, incident, true);
    }
    SCOPED(json_release) json_t *submission = pending_first(txn);
    SCOPED(memory_release) char *pause = permit_pause(txn);
    if (!submission)
        verifying_end(txn);
    else if (pause || !txn->may_start) {
        incident_set_reason(incident, "%s", pause ?: "a submitted patch is to be verified");
        incident_apply(txn->db, incident, EVENT_SUBMISSION_DEFERRED);
    } else {
        incident_set_stage(incident, "prepare");
        incident_set_reason(incident, "verifying the patch %s", json_get_label(submission, "name"));
        incident_apply(txn->db, incident, EVENT_SUBMISSION_STARTED);
        (void) incident_save(txn->db, incident);
        verify_start(txn, submission);
    }
    return true;
}

/* A fix that is approved, or that tries again by itself, may go on at any moment, and a job would hold it up. */
void submission_verify_plan_aside(IncidentTxn *txn) {
    const Incident *incident = &txn->incident;

    if (txn->spec || !txn->may_start || incident->now.state != INCIDENT_WAITING || incident->now.wake)
        return;
    SCOPED(json_release) json_t *submission = pending_first(txn);
    if (!submission)
        return;
    SCOPED(stored_candidate_release) StoredCandidate fix = candidate_current(txn->db, incident);
    SCOPED(memory_release) char *pause = permit_pause(txn);
    const json_t *stage = pipeline_next(txn, &fix);
    if (pause || !stage || permit_is_approved(txn, stage, &fix))
        return;
    txn->task_kind = TASK_ASIDE;
    verify_start(txn, submission);
}

bool submission_verify_take_over(IncidentTxn *txn) {
    SCOPED(json_release) json_t *submission = pending_first(txn);

    if (submission)
        submission_verify_begin(txn->db, &txn->incident);
    return submission;
}
