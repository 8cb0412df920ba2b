#include "incident/lifecycle/actions.h"

#include <inttypes.h>

#include "base/text.h"
#include "incident/lifecycle/candidates.h"
#include "incident/lifecycle/permit.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/race.h"
#include "incident/lifecycle/steps.h"
#include "incident/lifecycle/unwind.h"
#include "incident/records/recall.h"

#define SHORTEST_DIGEST 7
#define NO_PATCH "none"

static int wrong_state(const IncidentTxn *txn, const char *rule, Error *err) {
    const Incident *incident = &txn->incident;
    return error_set(err, -EALREADY, "incident %" PRId64 " is %s; %s", incident->id,
                     incident->now.unwind ? "being undone" : incident_state_name(incident->now.state), rule);
}

int action_pick_candidate(const IncidentTxn *txn, const json_t *request, json_t **ret_candidate, Error *err) {
    const Incident *incident = &txn->incident;
    const char *name = json_get_text(request, "candidate");
    SCOPED(json_release)
    json_t *with_patch = db_row(txn->db,
                                "SELECT group_concat(fixer || ' (' || verdict || ')', ', ') AS names FROM candidates"
                                " WHERE incident = ? AND race = ? AND patch <> ''",
                                DB_INT(incident->id), DB_INT(incident->now.race));
    const char *names = json_get_text(with_patch, "names");

    *ret_candidate = name ? candidate_named(txn, name) : candidate_current(txn);
    if (*ret_candidate)
        return 0;
    if (name)
        return error_set(err, -EALREADY, "incident %" PRId64 " has no candidate '%s'%s%s", incident->id, name,
                         names ? "; it has " : "", names ?: "");
    return error_set(err, -EALREADY, "incident %" PRId64 " is %s and has no verified patch%s%s", incident->id,
                     incident_state_name(incident->now.state), names ? "; with --candidate, name one of " : "",
                     names ?: "");
}

/* 'candidate' may be NULL. */
static int patch_check(const IncidentTxn *txn, const json_t *request, const json_t *candidate, Error *err) {
    const char *wanted = json_get_text(request, "patch"), *digest = json_get_text(candidate, "digest") ?: NO_PATCH;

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
    SCOPED(json_release)
    json_t *candidate = db_row(txn->db, "SELECT digest FROM candidates WHERE id = ?", DB_INT(incident->now.candidate));

    if (state && incident_state_from_name(state) < 0)
        return error_set(err, -EINVAL, "there is no state '%.64s'", state);
    if (state && !text_equal(state, incident_state_name(incident->now.state)))
        return error_set(err, -EALREADY, "incident %" PRId64 " is %s, not %s", incident->id,
                         incident_state_name(incident->now.state), state);
    return patch_check(txn, request, candidate, err);
}

static int approval_check(const IncidentTxn *txn, const json_t *request, const json_t *candidate, Error *err) {
    const char *fixer = json_get_label(candidate, "fixer");

    if (!text_equal(json_get_text(candidate, "verdict"), "passed"))
        return error_set(err, -EALREADY, "the fix by %s did not pass: its verdict is %s", fixer,
                         json_get_label(candidate, "verdict"));
    if (json_get_text(candidate, "spent"))
        return error_set(err, -EALREADY, "the fix by %s has had its turn: %s", fixer,
                         json_get_label(candidate, "spent"));
    if (candidate_was_rejected(txn, candidate))
        return error_set(err, -EALREADY, "the patch by %s was rejected before", fixer);
    return patch_check(txn, request, candidate, err);
}

int action_approve(IncidentTxn *txn, const json_t *request, const char *person, Error *err) {
    Incident *incident = &txn->incident;
    SCOPED(json_release) json_t *current = candidate_current(txn), *candidate = NULL;
    const json_t *stage = incident->now.state == INCIDENT_WAITING ? pipeline_next(txn, current) : NULL;

    if (!stage)
        return wrong_state(txn, "only a waiting incident can be approved", err);
    if (json_get_text(request, "stage") && !text_equal(json_get_text(request, "stage"), json_get_text(stage, "name")))
        return error_set(err, -EALREADY, "incident %" PRId64 " waits for %s, not for %s", incident->id,
                         json_get_label(stage, "name"), json_get_label(request, "stage"));
    int r = action_pick_candidate(txn, request, &candidate, err);
    if (r >= 0)
        r = approval_check(txn, request, candidate, err);
    if (r < 0)
        return r;

    permit_approve(txn, stage, candidate, person);
    SCOPED(memory_release)
    char *reason =
        xformat("the fix by %s is approved for %s", json_get_label(candidate, "fixer"), json_get_label(stage, "name"));
    if (json_get_int(candidate, "id") != incident->now.candidate) {
        incident->now.candidate = json_get_int(candidate, "id");
        unwind_begin(txn, UNWIND_SWITCH, reason);
        return 0;
    }
    incident_set_reason(incident, "%s", reason);
    incident->now.state = INCIDENT_PROMOTING;
    incident->now.wake = 0;
    return 0;
}

int action_reject(IncidentTxn *txn, const json_t *request, const char *person, Error *err) {
    const Incident *incident = &txn->incident;
    const char *why = json_get_text(request, "reason");

    int r = expectation_check(txn, request, err);
    if (r < 0)
        return r;
    if (!incident_is_open(incident) && incident->now.state != INCIDENT_VERIFIED)
        return wrong_state(txn,
                           incident->now.state == INCIDENT_PROMOTED ? "`darn rollback` undoes a promotion"
                                                                    : "there is nothing left to reject",
                           err);
    db_run(txn->db,
           "INSERT OR IGNORE INTO rejections (project, digest, incident) SELECT ?, digest, incident FROM candidates"
           " WHERE id = ?",
           DB_TEXT(incident->project), DB_INT(incident->now.candidate));
    SCOPED(memory_release)
    char *reason = xformat("rejected by %s%s%.800s", person, text_empty(why) ? "" : ": ", why ?: "");
    candidate_spend(txn, reason);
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
    db_run(txn->db, "UPDATE steps SET state = 'passed' WHERE incident = ? AND state = 'stuck'", DB_INT(incident->id));
    if (!db_number(txn->db,
                   "SELECT 1 FROM steps WHERE incident = ? AND state IN ('applying', 'passed', 'failed', 'undoing')",
                   DB_INT(incident->id)))
        return wrong_state(txn, "nothing of it is applied, so nothing changes", err);

    SCOPED(memory_release) char *reason = xformat("rolled back by %s", person);
    recall_forget_patch(txn->db, &txn->incident);
    candidate_spend(txn, reason);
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
    SCOPED(memory_release) char *live = steps_live(txn);
    if (*live)
        return wrong_state(txn, "its fix is still in place, so roll it back before retrying it", err);
    if (!project_is_configured(txn->project))
        return error_set(err, -EALREADY, "the project '%s' is no longer in the configuration", incident->project);
    incident_set_reason(incident, "retried by %s", person);
    race_restart(txn->db, incident);
    return 0;
}
