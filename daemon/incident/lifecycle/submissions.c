#include "incident/lifecycle/submissions.h"

#include <inttypes.h>

#include "base/text.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/promotion.h"
#include "incident/lifecycle/signals.h"
#include "incident/records/recall.h"
#include "stages/race/submitted.h"
#include "store/intake/upstream.h"
#include "store/records/profile_usage.h"

#define MOST_PER_INCIDENT 16
#define MOST_TRIES 5

bool incident_is_change(const Incident *incident) {
    return text_equal(incident->source, SUBMITTED_SOURCE);
}

static void judging_begin(Db *db, Incident *incident) {
    incident_store_judging(db, incident, true);
    incident_set_stage(incident, "");
    incident_move(db, incident, EVENT_PATCH_SUBMITTED, "a submitted patch is to be verified");
}

int submission_store(Engine *engine, const Submission *submission, int64_t *ret_id, Error *err) {
    SCOPED(incident_release) Incident incident = {0};
    Db *db = engine->db;
    Signal signal = {SIGNAL_CHECK, submission->project, SUBMITTED_SOURCE, .ref = submission->ref,
                     .sha = submission->base};

    (void) submission_stands(db, submission->key, ret_id);
    int64_t id = submission->incident ?: submission_incident(db, *ret_id);
    int r = id ? 0 : signal_open_incident(engine, &signal, submission->key, &id, err);
    if (r < 0 || !incident_load(db, id, &incident))
        return r;
    bool reopens = incident.now.state == INCIDENT_UNFIXED ||
                   (incident.now.state == INCIDENT_INFRA && incident_is_change(&incident) && !incident.now.candidate);
    if (!reopens && !incident_is_open(&incident))
        return error_set(err, -EALREADY, "incident %" PRId64 " is %s; only one that is open or unfixed takes a patch",
                         id, incident_state_name(incident.now.state));
    if (!*ret_id && submissions_count(db, id) >= MOST_PER_INCIDENT)
        return error_set(err, -EALREADY, "incident %" PRId64 " has %d submitted patches, which is the limit", id,
                         MOST_PER_INCIDENT);

    const char *author = submission->profile ?: text_is_name(submission->person) ? submission->person : "user";
    SCOPED(memory_release) char *prefix = xformat("%s" SUBMITTED_MARK, author);
    *ret_id = *ret_id ?: submission_insert(db, submission, id, prefix);
    SCOPED(memory_release) char *name = submission_requeue(db, *ret_id);
    incident_note(db, &incident, "%s%s submitted %s%s%s", submission->profile ? "the profile " : "",
                  submission->profile ?: submission->person, name, *submission->title ? ": " : "", submission->title);
    if (reopens)
        judging_begin(db, &incident);
    (void) incident_save(db, &incident);
    engine_wake(engine);
    return 0;
}

static void verify_done(IncidentTxn *txn, const JobEnd *end) {
    const Incident *incident = &txn->incident;
    SCOPED(stored_submission_release) StoredSubmission submission = submission_pending(txn->db, incident);
    SCOPED(repair_result_release) RepairResult result = repair_result_read(end->result);
    const json_t *candidate = result.candidates.count > 0 ? result.candidates.items[0].json : NULL,
                 *usage = result.usage;

    if (end->lost)
        return;
    if (submission.profile)
        profile_charge(
            txn->db, submission.profile,
            &(ProfileCharge){.cpu_usec = (int64_t) (json_number_value(json_object_get(usage, "cpu_seconds")) * 1e6),
                             .network_bytes = json_get_int(usage, "network_bytes"),
                             .disk_bytes = json_get_int(usage, "disk_bytes"),
                             .peak_memory = json_get_int(usage, "peak_memory")});
    if (!candidate) {
        submission_set_verdict(txn->db, incident, &submission, "error", end->error ?: result.reason, NULL);
        return;
    }
    candidates_append(txn->db, incident, submission.name, end->result);
    submission_set_verdict(txn->db, incident, &submission, json_get_label(candidate, "verdict"),
                           json_get_label(candidate, "reason"), json_get_text(candidate, "digest"));
    if (!incident_is_change(incident) || incident->now.candidate)
        return;
    /* No fixer works on this incident, so none with the same failure may be grouped under it. */
    result.fingerprint = NULL;
    recall_learn(txn, &result);
    upstream_note_measure(txn->db, incident->id, "verify", result.measure);
}

static void verify_start(IncidentTxn *txn, const StoredSubmission *submission) {
    const Incident *incident = &txn->incident;

    if (submission->tries >= MOST_TRIES) {
        submission_set_verdict(txn->db, incident, submission, "error",
                               "its verification was interrupted again and again", NULL);
        engine_wake(txn->engine);
        return;
    }
    json_t *patch = submission_try(txn->db, submission->id);
    json_object_set_new(patch, "is_change", json_boolean(incident_is_change(incident)));
    json_object_update_new(
        txn_job(txn, "submission", verify_done),
        json_pack("{s:I, s:s, s:s, s:s*, s:o*, s:o*, s:o*, s:b, s:o*}", "incident", (json_int_t) incident->id, "ref",
                  incident->ref, "sha", incident->now.base, "checkout", incident->checkout, "rejected",
                  candidates_rejected(txn->db, incident->project), "subject", upstream_subject(txn->db, incident->id),
                  "memory", recall_memory(txn), "expect_green", incident_is_change(incident), "submission", patch));
}

static void judging_end(IncidentTxn *txn) {
    Incident *incident = &txn->incident;
    SCOPED(stored_candidate_release) StoredCandidate best = candidate_best(txn->db, incident);
    SCOPED(stored_submission_release) StoredSubmission last = submission_newest(txn->db, incident->id);
    bool unverified = incident_is_change(incident) && text_equal(last.verdict, "error");

    incident_store_judging(txn->db, incident, false);
    if (best.id) {
        promotion_begin(txn, &best);
        return;
    }
    incident_move(txn->db, incident, unverified ? EVENT_RACE_FAILED : EVENT_NO_FIX_FOUND, "the patch %s: %s: %s",
                  last.name, last.verdict, last.reason);
}

bool submissions_plan(IncidentTxn *txn) {
    Incident *incident = &txn->incident;

    if (!incident->judging) {
        if (!incident_is_change(incident))
            return false;
        incident->now.race++;
        incident->now.candidate = 0;
        incident_store_judging(txn->db, incident, true);
    }
    SCOPED(stored_submission_release) StoredSubmission submission = submission_pending(txn->db, &txn->incident);
    SCOPED(memory_release) char *pause = permit_pause(txn);
    if (!submission.id)
        judging_end(txn);
    else if (pause || !txn->may_start) {
        incident_move(txn->db, incident, EVENT_SUBMISSION_DEFERRED, "%s",
                      pause ?: "a submitted patch is to be verified");
    } else {
        incident_set_stage(incident, "prepare");
        incident_move(txn->db, incident, EVENT_SUBMISSION_STARTED, "verifying the patch %s", submission.name);
        (void) incident_save(txn->db, incident);
        verify_start(txn, &submission);
    }
    return true;
}

/* A fix that is approved, or that tries again by itself, may go on at any moment, and a job would hold it up. */
void submissions_plan_aside(IncidentTxn *txn) {
    const Incident *incident = &txn->incident;

    if (txn->spec || !txn->may_start || incident->now.state != INCIDENT_WAITING || incident->now.wake)
        return;
    SCOPED(stored_submission_release) StoredSubmission submission = submission_pending(txn->db, &txn->incident);
    if (!submission.id)
        return;
    SCOPED(stored_candidate_release) StoredCandidate fix = candidate_current(txn->db, incident);
    SCOPED(memory_release) char *pause = permit_pause(txn);
    const json_t *stage = pipeline_next(txn, &fix);
    if (pause || !stage || permit_is_approved(txn, stage, &fix))
        return;
    txn->task_kind = TASK_ASIDE;
    verify_start(txn, &submission);
}

bool submissions_take_over(IncidentTxn *txn) {
    SCOPED(stored_submission_release) StoredSubmission submission = submission_pending(txn->db, &txn->incident);

    if (submission.id)
        judging_begin(txn->db, &txn->incident);
    return submission.id != 0;
}
