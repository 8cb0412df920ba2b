#include "incident/lifecycle/pulls.h"

#include <inttypes.h>

#include "base/ref.h"
#include "base/text.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/promotion.h"
#include "store/intake/pulls.h"

bool pull_supersedes(IncidentTxn *txn) {
    Pull pull = pull_read(txn->incident.pull);
    SCOPED(memory_release) char *reason = NULL;

    if (pull_has_ended(&pull))
        reason = xformat("pull %" PRId64 " was %s", pull.number, pull_state_names[pull.state]);
    else if (pull.head_sha && !text_equal(pull.head_sha, txn->incident.sha) &&
             !steps_have(txn->db, txn->incident.id, STEP_ANY))
        reason = xformat("pull %" PRId64 " has a newer head, %.12s", pull.number, pull.head_sha);
    else if (txn->incident.now.state == INCIDENT_QUEUED && txn->incident.parent &&
             pull_commit_is_worse(txn->db, txn->incident.project, txn->incident.sha))
        reason = xstrdup("darn has taken this commit back");
    if (!reason)
        return false;

    /* A step that waits for CI holds its target's lease, and sees for itself what became of the pull. */
    SCOPED(step_release) Step step = step_unfinished(txn->db, txn->incident.id);
    if (step.id)
        return false;

    /* With every stage passed, it has only to end. */
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    if (candidate.id && txn->incident.now.state >= INCIDENT_PROMOTING && !pipeline_next(txn, &candidate))
        return false;
    promotion_end(txn, EVENT_SUPERSEDED, reason);
    return true;
}

static bool incident_reconsider(Engine *engine, int64_t id) {
    IncidentTxn txn;

    (void) txn_load(engine, id, &txn);
    bool ended = txn.incident.now.unwind == UNWIND_NONE && pull_supersedes(&txn);
    if (ended) {
        engine_cancel(engine, id);
        (void) incident_save(engine->db, &txn.incident);
    }
    incident_release(&txn.incident);
    return ended;
}

int64_t pull_note(Engine *engine, const char *project, const Pull *pull, const char *ref) {
    SCOPED(json_release) json_t *rows = pull->head_sha ? pull_save(engine->db, project, pull->json, ref) : NULL;
    int64_t ended = 0;

    FOR_EACH_ITEM (row, rows)
        if (json_get_int(row, "is_open") && incident_reconsider(engine, json_get_int(row, "id")))
            ended = json_get_int(row, "id");
    if (json_array_size(rows) > 0)
        engine_wake(engine);
    return ended;
}

/* NULL unless the incident is a pull's. The caller frees it. */
static char *base_ref_of(const IncidentTxn *txn) {
    Pull pull = pull_read(txn->incident.pull);

    if (pull.base_ref)
        return xformat(REF_BRANCH_PREFIX "%s", pull.base_ref);
    return pull.json ? xstrdup(txn->project->ref) : NULL;
}

char *pull_awaits(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    SCOPED(memory_release) char *base = base_ref_of(txn);
    SCOPED(incident_release) Incident parent = {0};

    if (incident_load(txn->db, incident->parent, &parent) && parent.now.state == INCIDENT_PROMOTING)
        return xformat("incident %" PRId64 " made this commit, and may yet take it back", parent.id);
    int64_t other = base && incident->now.race == 0 ? pull_base_incident(txn->db, incident, base) : 0;
    return other ? xformat("incident %" PRId64 " of the base branch goes first: it may be the same failure", other)
                 : NULL;
}

void pull_recall_base(const IncidentTxn *txn, json_t *memory) {
    SCOPED(memory_release) char *base = base_ref_of(txn);

    if (!base)
        return;
    json_set_text(memory, "base_ref", base);
    /* A person who retries a grouped incident wants it repaired by itself. */
    if (txn->incident.group)
        return;
    json_object_set_new(memory, "base_failures", pull_base_failures(txn->db, txn->incident.project, base));
    if (text_equal(base, txn->project->ref))
        json_object_set_new(memory, "elsewhere", pull_failures_elsewhere(txn->db, &txn->incident));
}
