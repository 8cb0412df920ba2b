#include "incident/lifecycle/permit.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "incident/lifecycle/brakes.h"
#include "incident/lifecycle/candidates.h"
#include "incident/lifecycle/steps.h"
#include "stages/promote/stage.h"
#include "stages/race/makers.h"
#include "stages/race/submitted.h"
#include "store/records/saves.h"

/* NULL if `auto` lets the patch through, which takes every fixer that had a hand in it. Else why not, or "" if there is
 * nothing to explain. */
static char *auto_objection(const IncidentTxn *txn, const json_t *stage, const json_t *candidate) {
    const json_t *listed = json_object_get(stage, "auto"), *makers = json_object_get(candidate, "makers");

    if (json_array_size(listed) == 0 || name_is_submitted(json_get_label(candidate, "fixer")))
        return xstrdup("");
    if (json_array_size(makers) == 0)
        return xstrdup(", because darnd has no record of its own of which fixer made the patch");
    FOR_EACH_ITEM (maker, makers) {
        const char *name = json_get_label(maker, "name");
        if (!json_has_string(listed, name))
            return xformat(", because `auto` does not list %s", name);
        if (!maker_is_configured(txn->project, maker))
            return xformat(", because the %s that made the patch is not the one in darnd's configuration", name);
    }
    return NULL;
}

/* Its first stage needs an approval, so a patch that has passed any was read by a person. */
static bool is_unread_submission(const IncidentTxn *txn, const json_t *candidate) {
    const char *name = json_get_label(candidate, "fixer");

    return name_is_submitted(name) &&
           !db_number(txn->db,
                      "SELECT 1 FROM steps WHERE incident = ? AND race = ? AND fixer = ? AND digest = ?"
                      " AND +state = 'passed'",
                      DB_INT(txn->incident.id), DB_INT(txn->incident.now.race), DB_TEXT(name),
                      DB_TEXT(json_get_text(candidate, "digest")));
}

static char *reason_to_ask(const IncidentTxn *txn, const json_t *stage, const char *target, const json_t *candidate) {
    const char *name = json_get_label(stage, "name");
    SCOPED(memory_release) char *flags = candidate_flags(candidate);
    int64_t holder = db_number(txn->db, "SELECT incident FROM holds WHERE target = ?", DB_TEXT(target));

    if (holder)
        return xformat("%s is on hold since incident %" PRId64 " was rolled back; an approval lifts the hold", name,
                       holder);
    if (json_get_text(txn->incident.row, "doubt"))
        return xformat("%s needs approval, because %s", name, json_get_text(txn->incident.row, "doubt"));
    if (*flags)
        return xformat("%s needs approval, because the patch is flagged %s", name, flags);
    if (is_unread_submission(txn, candidate))
        return xformat("%s needs approval, because the patch was submitted", name);
    if (saves_keep_overwriting(txn->db, &txn->incident, target))
        return xformat("%s needs approval, because the same files were saved over darn's fix twice", name);
    SCOPED(memory_release)
    char *objection = json_get_bool(stage, "approve") ? auto_objection(txn, stage, candidate) : NULL;
    return objection ? xformat("%s needs approval%s", name, objection) : NULL;
}

/* When this patch's approval for the stage expires; 0 if it has none. */
static uint64_t approval_expiry(const IncidentTxn *txn, const json_t *stage, const char *target,
                                const json_t *candidate) {
    return (uint64_t) db_number(
        txn->db, "SELECT time + ? FROM approvals WHERE incident = ? AND stage = ? AND target = ? AND digest = ?",
        DB_INT(json_get_int(stage, "approval_ttl")), DB_INT(txn->incident.id), DB_TEXT(json_get_text(stage, "name")),
        DB_TEXT(target), DB_TEXT(json_get_text(candidate, "digest")));
}

bool permit_is_approved(const IncidentTxn *txn, const json_t *stage, const json_t *candidate) {
    SCOPED(memory_release) char *target = step_target(txn, stage);
    return realtime_usec() < approval_expiry(txn, stage, target, candidate);
}

bool permit_wants_approval(const IncidentTxn *txn, const json_t *stage, const json_t *candidate) {
    SCOPED(memory_release) char *target = step_target(txn, stage);
    SCOPED(memory_release) char *question = reason_to_ask(txn, stage, target, candidate);
    IncidentTxn probe = *txn;
    SCOPED(memory_release) char *brake = brakes_on_unattended(&probe);

    return (question || brake) && !permit_is_approved(txn, stage, candidate);
}

char *permit_obstacle(IncidentTxn *txn, const json_t *stage, const json_t *candidate) {
    SCOPED(memory_release) char *target = step_target(txn, stage);
    const char *name = json_get_label(stage, "name");
    uint64_t expiry = approval_expiry(txn, stage, target, candidate);
    bool approved = realtime_usec() < expiry;

    if (stage_type(stage) == &stage_pr && !txn->project->forge.type)
        return xformat("%s cannot open a pull request until the project has a 'forge'", name);
    SCOPED(memory_release) char *question = approved ? NULL : reason_to_ask(txn, stage, target, candidate);
    if (question)
        return xformat("%s%s", question, expiry ? "; the earlier approval has expired" : "");

    char *brake = brakes_on_stage(txn, stage) ?: approved ? NULL : brakes_on_unattended(txn);
    if (approved && (!txn->again_at || expiry < txn->again_at))
        txn->again_at = expiry;
    if (brake)
        return brake;

    int64_t lessee = step_lessee(txn, target) ?: step_unwinder(txn, target);
    return lessee ? xformat("incident %" PRId64 " is using %s", lessee, name) : NULL;
}

void permit_approve(IncidentTxn *txn, const json_t *stage, const json_t *candidate, const char *person) {
    SCOPED(memory_release) char *target = step_target(txn, stage);
    const char *name = json_get_label(stage, "name"), *digest = json_get_label(candidate, "digest");

    db_run(txn->db,
           "INSERT OR REPLACE INTO approvals (incident, stage, target, digest, time, person) VALUES (?, ?, ?, ?, ?, ?)",
           DB_INT(txn->incident.id), DB_TEXT(name), DB_TEXT(target), DB_TEXT(digest), DB_INT(realtime_usec()),
           DB_TEXT(person));
    incident_note(txn->db, &txn->incident, "%s approved patch %.12s by %s for %s", person, digest,
                  json_get_label(candidate, "fixer"), name);
}

void permit_hold_targets(IncidentTxn *txn) {
    const Incident *incident = &txn->incident;

    db_run(txn->db,
           "INSERT OR REPLACE INTO holds (target, incident, time)"
           " SELECT DISTINCT target, incident, ? FROM steps WHERE incident = ? AND race = ?"
           " AND state IN ('undone', 'stuck')",
           DB_INT(realtime_usec()), DB_INT(incident->id), DB_INT(incident->now.race));
    db_run(txn->db, "DELETE FROM approvals WHERE target IN (SELECT target FROM holds WHERE incident = ?)",
           DB_INT(incident->id));
}

void permit_lift_hold(IncidentTxn *txn, const char *target) {
    if (db_number(txn->db, "DELETE FROM holds WHERE target = ? RETURNING 1", DB_TEXT(target)))
        incident_note(txn->db, &txn->incident, "the approval lifts the hold on %s", target);
}
