#include "incident/lifecycle/actions.h"

#include <inttypes.h>

#include "base/text.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/unwind.h"
#include "incident/records/recall.h"

#define SHORTEST_DIGEST 7
#define NO_PATCH "none"

static int wrong_state(const IncidentTxn *txn, const char *rule, Error *err) {
    const Incident *incident = &txn->incident;
    return error_set(err, -EALREADY, "incident %" PRId64 " is %s; %s", incident->id,
                     incident->now.unwind ? "being undone" : incident_state_name(incident->now.state), rule);
}

int action_pick_candidate(const IncidentTxn *txn, const json_t *request, StoredCandidate *ret_candidate, Error *err) {
    const Incident *incident = &txn->incident;
    const char *name = json_get_text(request, "candidate");

    *ret_candidate = name ? candidate_named(txn->db, incident, name) : candidate_current(txn->db, incident);
    if (ret_candidate->id)
        return 0;
    SCOPED(memory_release) char *names = candidates_with_patch(txn->db, incident);
    if (name)
        return error_set(err, -EALREADY, "incident %" PRId64 " has no candidate '%s'%s%s", incident->id, name,
                         names ? "; it has " : "", names ?: "");
    return error_set(err, -EALREADY, "incident %" PRId64 " is %s and has no verified patch%s%s", incident->id,
                     incident_state_name(incident->now.state), names ? "; with --candidate, name one of " : "",
                     names ?: "");
}

static int patch_check(const IncidentTxn *txn, const json_t *request, const StoredCandidate *candidate, Error *err) {
    const char *wanted = json_get_text(request, "patch"), *digest = candidate->digest ?: NO_PATCH;

    if (wanted && strlen(wanted) < SHORTEST_DIGEST && !text_equal(wanted, NO_PATCH))
        return error_set(err, -EINVAL, "--patch needs at least %d digits of the digest", SHORTEST_DIGEST);
    if (wanted && !text_after(digest, wanted))
        return error_set(err, -EALREADY, "the patch is %.12s, not %.64s; look at it again with `darn diff %" PRId64 "`",
                         digest, wanted, txn->incident.id);
    return 0;
}

/* Refuses if the incident is no longer what the person saw. */
static int expectation_check(const IncidentTxn *txn, const json_t *request, Error *err) {
    const Incident *incident = &txn->incident;
    const char *state = json_get_text(request, "state");
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, incident);

    if (state && incident_state_from_name(state) < 0)
        return error_set(err, -EINVAL, "there is no state '%.64s'", state);
    if (state && !text_equal(state, incident_state_name(incident->now.state)))
        return error_set(err, -EALREADY, "incident %" PRId64 " is %s, not %s", incident->id,
                         incident_state_name(incident->now.state), state);
    return patch_check(txn, request, &candidate, err);
}

static int approval_check(const IncidentTxn *txn, const json_t *request, const StoredCandidate *candidate, Error *err) {
    const char *fixer = candidate->fixer;

    if (!text_equal(candidate->verdict, "passed"))
        return error_set(err, -EALREADY, "the fix by %s did not pass: its verdict is %s", fixer, candidate->verdict);
    if (candidate->spent)
        return error_set(err, -EALREADY, "the fix by %s has had its turn: %s", fixer, candidate->spent);
    if (candidate_was_rejected(txn->db, txn->incident.project, candidate))
        return error_set(err, -EALREADY, "the patch by %s was rejected before", fixer);
    return patch_check(txn, request, candidate, err);
}

int action_approve(IncidentTxn *txn, const json_t *request, const char *person, Error *err) {
    Incident *incident = &txn->incident;
    SCOPED(stored_candidate_release) StoredCandidate current = candidate_current(txn->db, incident), chosen = {0};
    const json_t *stage = incident->now.state == INCIDENT_WAITING ? pipeline_next(txn, &current) : NULL;
    const char *name = json_get_label(stage, "name"), *wanted = json_get_text(request, "stage");

    if (!stage)
        return wrong_state(txn, "only a waiting incident can be approved", err);
    if (wanted && !text_equal(wanted, name))
        return error_set(err, -EALREADY, "incident %" PRId64 " waits for %s, not for %s", incident->id, name, wanted);
    int r = action_pick_candidate(txn, request, &chosen, err);
    if (r >= 0)
        r = approval_check(txn, request, &chosen, err);
    if (r < 0)
        return r;

    permit_approve(txn, stage, &chosen, person);
    SCOPED(memory_release) char *reason = xformat("the fix by %s is approved for %s", chosen.fixer, name);
    if (chosen.id != incident->now.candidate) {
        incident->now.candidate = chosen.id;
        unwind_begin(txn, UNWIND_SWITCH, reason);
        return 0;
    }
    incident_move(txn->db, incident, EVENT_APPROVED, "%s", reason);
    return 0;
}

int action_reject(IncidentTxn *txn, const json_t *request, const char *person, Error *err) {
    const Incident *incident = &txn->incident;
    const char *why = json_get_text(request, "reason");

    int r = expectation_check(txn, request, err);
    if (r < 0)
        return r;
    if (!transition_is_allowed(incident->now.state, EVENT_REJECT_ASKED))
        return wrong_state(txn,
                           incident->now.state == INCIDENT_PROMOTED ? "`darn rollback` undoes a promotion"
                                                                    : "there is nothing left to reject",
                           err);
    candidate_reject(txn->db, incident);
    SCOPED(memory_release)
    char *reason = xformat("rejected by %s%s%.800s", person, text_empty(why) ? "" : ": ", why ?: "");
    candidate_spend(txn->db, incident, reason);
    /* A rollback that is under way still ends with its holds. */
    unwind_begin(txn, incident->now.unwind == UNWIND_ROLLBACK ? UNWIND_ROLLBACK : UNWIND_REJECT, reason);
    return 0;
}

int action_rollback(IncidentTxn *txn, const json_t *request, const char *person, Error *err) {
    const Incident *incident = &txn->incident;

    int r = expectation_check(txn, request, err);
    if (r < 0)
        return r;
    /* A step that was stuck gets another try: the person may have cleared the way. */
    steps_unstick(txn->db, incident->id);
    if (!steps_have(txn->db, incident->id, STEP_UNDOABLE))
        return wrong_state(txn, "nothing of it is applied, so nothing changes", err);

    SCOPED(memory_release) char *reason = xformat("rolled back by %s", person);
    recall_forget_patch(txn->db, &txn->incident);
    candidate_spend(txn->db, incident, reason);
    txn->incident.now.crashes = 0;
    unwind_begin(txn, UNWIND_ROLLBACK, reason);
    return 0;
}

int action_retry(IncidentTxn *txn, const json_t *request, const char *person, Error *err) {
    Incident *incident = &txn->incident;

    int r = expectation_check(txn, request, err);
    if (r < 0)
        return r;
    if (incident_is_open(incident))
        return wrong_state(txn, "only one that has ended can be retried", err);
    if (steps_have(txn->db, incident->id, STEP_SET(STEP_PASSED)))
        return wrong_state(txn, "its fix is still in place, so roll it back before retrying it", err);
    if (!project_is_configured(txn->project))
        return error_set(err, -EALREADY, "the project '%s' is no longer in the configuration", incident->project);
    incident_set_reason(incident, "retried by %s", person);
    incident_restart(txn->db, incident, EVENT_RETRY_ASKED);
    return 0;
}
