#include "incident/lifecycle/permit.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "config/hours.h"
#include "incident/lifecycle/pipeline.h"
#include "stages/promote/stage.h"
#include "stages/race/fixer_plan.h"
#include "stages/race/submitted.h"
#include "store/lifecycle/permits.h"
#include "store/records/saves.h"

char *permit_pause(const IncidentTxn *txn) {
    SCOPED(memory_release) char *person = pauses_person(txn->db, txn->incident.project);
    return person ? xformat("paused by %s; `darn resume` goes on", person) : NULL;
}

static char *outside_hours(IncidentTxn *txn, const char *holder, const char *hours) {
    txn->again_at = hours_opening(hours, realtime_usec());
    return txn->again_at ? xformat("outside the hours of %s, %s", holder, hours) : NULL;
}

/* For work that no person asked for or approved. */
static char *unattended_brake(IncidentTxn *txn, DailyCap cap) {
    const Project *project = txn->project;
    int64_t limit = cap == CAP_INCIDENTS ? project->daily.incidents : project->daily.promotions;
    char *reason = outside_hours(txn, project->name, project->active);

    if (reason || limit == 0)
        return reason;
    txn->again_at = cap_full_until(txn->db, &txn->incident, cap, limit);
    if (!txn->again_at)
        return NULL;
    return xformat("the daily cap of %" PRId64 " on %s is reached until %s", limit, cap_name(cap),
                   timestamp_text(txn->again_at).text);
}

char *permit_race_obstacle(IncidentTxn *txn) {
    char *reason = permit_pause(txn);

    if (reason || txn->incident.now.race > 0 || text_equal(txn->incident.source, "trigger"))
        return reason;
    return unattended_brake(txn, CAP_INCIDENTS);
}

/* NULL if `auto` lets the patch through, which takes every fixer that had a hand in it. Else why not, or "" if there is
 * nothing to explain. */
static char *auto_objection(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    const json_t *listed = json_object_get(stage, "auto");

    if (json_array_size(listed) == 0 || name_is_submitted(candidate->fixer))
        return xstrdup("");
    if (json_array_size(candidate->makers) == 0)
        return xstrdup(", because darnd has no record of its own of which fixer made the patch");
    FOR_EACH_ITEM (maker, candidate->makers) {
        const char *name = json_get_label(maker, "name");
        if (!json_has_string(listed, name))
            return xformat(", because `auto` does not list %s", name);
        if (!maker_is_configured(txn->project, maker))
            return xformat(", because the %s that made the patch is not the one in darnd's configuration", name);
    }
    return NULL;
}

static char *reason_to_ask(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    const Incident *incident = &txn->incident;
    const char *name = json_get_label(stage, "name");
    SCOPED(memory_release) char *flags = candidate_flag_names(candidate), *target = pipeline_target(txn, stage);
    int64_t holder = hold_incident(txn->db, target);

    if (holder)
        return xformat("%s is on hold since incident %" PRId64 " was rolled back; an approval lifts the hold", name,
                       holder);
    if (incident->doubt)
        return xformat("%s needs approval, because %s", name, incident->doubt);
    if (*flags)
        return xformat("%s needs approval, because the patch is flagged %s", name, flags);
    /* Its first stage needs an approval, so a submitted patch that has passed any was read by a person. */
    if (name_is_submitted(candidate->fixer) &&
        !steps_have_patch(txn->db, incident, candidate->fixer, candidate->digest))
        return xformat("%s needs approval, because the patch was submitted", name);
    if (saves_keep_overwriting(txn->db, incident, target))
        return xformat("%s needs approval, because the same files were saved over darn's fix twice", name);
    SCOPED(memory_release)
    char *objection = json_get_bool(stage, "approve") ? auto_objection(txn, stage, candidate) : NULL;
    return objection ? xformat("%s needs approval%s", name, objection) : NULL;
}

/* When this patch's approval for the stage expires; 0 if it has none. */
static uint64_t approved_until(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    SCOPED(memory_release) char *target = pipeline_target(txn, stage);
    Approval approval = {txn->incident.id, json_get_label(stage, "name"), target, candidate->digest};

    return approval_expiry(txn->db, &approval, (uint64_t) json_get_int(stage, "approval_ttl"));
}

bool permit_is_approved(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    return realtime_usec() < approved_until(txn, stage, candidate);
}

bool permit_wants_approval(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    IncidentTxn probe = *txn;
    SCOPED(memory_release) char *question = reason_to_ask(txn, stage, candidate);
    SCOPED(memory_release) char *brake = unattended_brake(&probe, CAP_PROMOTIONS);

    return (question || brake) && !permit_is_approved(txn, stage, candidate);
}

char *permit_stage_obstacle(IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    const char *name = json_get_label(stage, "name");
    uint64_t expiry = approved_until(txn, stage, candidate);
    bool approved = realtime_usec() < expiry;

    if (stage_type(stage)->opens_pull && !txn->project->forge.type)
        return xformat("%s cannot open a pull request until the project has a 'forge'", name);
    SCOPED(memory_release) char *question = approved ? NULL : reason_to_ask(txn, stage, candidate);
    if (question)
        return xformat("%s%s", question, expiry ? "; the earlier approval has expired" : "");

    char *brake = outside_hours(txn, name, json_get_text(stage, "hours"));
    if (!brake && !approved)
        brake = unattended_brake(txn, CAP_PROMOTIONS);
    if (approved && (!txn->again_at || expiry < txn->again_at))
        txn->again_at = expiry;
    if (brake)
        return brake;

    SCOPED(memory_release) char *target = pipeline_target(txn, stage);
    int64_t user =
        target_lessee(txn->db, target, txn->incident.id) ?: target_unwinder(txn->db, target, txn->incident.id);
    return user ? xformat("incident %" PRId64 " is using %s", user, name) : NULL;
}

void permit_approve(IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate, const char *person) {
    SCOPED(memory_release) char *target = pipeline_target(txn, stage);
    Approval approval = {txn->incident.id, json_get_label(stage, "name"), target, candidate->digest ?: ""};

    approval_store(txn->db, &approval, person);
    incident_note(txn->db, &txn->incident, "%s approved patch %.12s by %s for %s", person, approval.digest,
                  candidate->fixer, approval.stage);
}
