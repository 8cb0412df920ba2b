#include "incident/lifecycle/pulls.h"

#include <inttypes.h>

#include "base/ref.h"
#include "base/text.h"
#include "incident/lifecycle/pipeline.h"
#include "incident/lifecycle/promotion.h"
#include "stages/race/submitted.h"
#include "store/schema.h"

#define MOST_BASE_FAILURES 64

bool pull_supersedes(IncidentTxn *txn) {
    const json_t *pull = incident_pull(&txn->incident);
    const char *state = json_get_text(pull, "state"), *head = json_get_text(pull, "head_sha");
    SCOPED(memory_release) char *reason = NULL;

    if (state && !text_equal(state, "open"))
        reason = xformat("pull %" PRId64 " was %s", json_get_int(pull, "number"), state);
    else if (head && !text_equal(head, txn->incident.sha) &&
             !db_number(txn->db, "SELECT 1 FROM steps WHERE incident = ?", DB_INT(txn->incident.id)))
        reason = xformat("pull %" PRId64 " has a newer head, %.12s", json_get_int(pull, "number"), head);
    else if (txn->incident.now.state == INCIDENT_QUEUED && json_get_int(txn->incident.row, "parent") &&
             db_number(txn->db, "SELECT 1 FROM pushes WHERE project = ? AND sha = ? AND ci = 'worse'",
                       DB_TEXT(txn->incident.project), DB_TEXT(txn->incident.sha)))
        reason = xstrdup("darn has taken this commit back");
    if (!reason)
        return false;

    /* With every stage passed, it has only to end. */
    SCOPED(stored_candidate_release) StoredCandidate candidate = candidate_current(txn->db, &txn->incident);
    if (candidate.id && txn->incident.now.state >= INCIDENT_PROMOTING && !pipeline_next(txn, &candidate))
        return false;
    promotion_end(txn, EVENT_SUPERSEDED, reason);
    return true;
}

static bool incident_reconsider(Engine *engine, int64_t id) {
    IncidentTxn txn = {.engine = engine, .db = engine->db};

    (void) incident_load(engine->db, id, &txn.incident);
    txn.project = engine_project(engine, txn.incident.project);
    SCOPED(step_release) Step step = step_unfinished(engine->db, id);
    bool ended = !step.id && txn.incident.now.unwind == UNWIND_NONE && pull_supersedes(&txn);
    if (ended) {
        engine_cancel(engine, id);
        (void) incident_save(engine->db, &txn.incident);
    }
    incident_release(&txn.incident);
    return ended;
}

int64_t pull_note(Engine *engine, const char *project, const json_t *pull, const char *ref) {
    SCOPED(json_release)
    json_t *rows =
        !json_get_text(pull, "head_sha")
            ? NULL
            : db_rows(engine->db,
                      "UPDATE incidents SET pull_json = ?1 WHERE id IN (SELECT id FROM incidents WHERE project = ?2"
                      " AND pull_number = ?1 ->> 'number' UNION ALL SELECT id FROM incidents WHERE project = ?2"
                      " AND pull_number IS NULL AND pipeline = 'pull_request' AND +ref = ?3 AND sha = ?1 ->> 'head_sha'"
                      " AND source <> '" SUBMITTED_SOURCE "')"
                      " AND coalesce(pull_json ->> 'updated', 0) <= ?1 ->> 'updated'"
                      " RETURNING id, " SQL_IS_OPEN " AS is_open",
                      DB_JSON(pull), DB_TEXT(project), DB_TEXT(ref));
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
    const json_t *pull = incident_pull(&txn->incident);

    if (json_get_text(pull, "base_ref"))
        return xformat(REF_BRANCH_PREFIX "%s", json_get_label(pull, "base_ref"));
    return pull ? xstrdup(txn->project->ref) : NULL;
}

char *pull_awaits(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    SCOPED(memory_release) char *base = base_ref_of(txn);

    int64_t other = db_number(txn->db, "SELECT id FROM incidents WHERE id = ? AND state = 'promoting'",
                              DB_INT(json_get_int(incident->row, "parent")));
    if (other)
        return xformat("incident %" PRId64 " made this commit, and may yet take it back", other);
    /* Two pulls may be each other's base, so only the default branch goes before an older incident. */
    other = !base || incident->now.race > 0
                ? 0
                : db_number(txn->db,
                            "SELECT id FROM incidents WHERE " SQL_IS_OPEN " AND state IN ('queued', 'repairing')"
                            " AND project = ? AND ref = ? AND checkout IS NULL AND fingerprint IS NULL"
                            " AND (pipeline = 'branch' OR id < ?)",
                            DB_TEXT(incident->project), DB_TEXT(base), DB_INT(incident->id));
    return other ? xformat("incident %" PRId64 " of the base branch goes first: it may be the same failure", other)
                 : NULL;
}

void pull_recall_base(const IncidentTxn *txn, json_t *memory) {
    SCOPED(memory_release) char *base = base_ref_of(txn);

    if (!base)
        return;
    json_set_text(memory, "base_ref", base);
    /* A person who retries a grouped incident wants it repaired by itself. */
    if (json_get_int(txn->incident.row, "group"))
        return;
    json_object_set_new(memory, "base_failures",
                        db_rows(txn->db,
                                "SELECT id AS incident, sha, fingerprint FROM incidents WHERE project = ? AND ref = ?"
                                " AND checkout IS NULL AND fingerprint IS NOT NULL AND trusted AND state <> 'flaky'"
                                " ORDER BY id DESC LIMIT ?",
                                DB_TEXT(txn->incident.project), DB_TEXT(base), DB_INT(MOST_BASE_FAILURES)));
    if (text_equal(base, txn->project->ref))
        json_object_update_new(
            memory,
            db_row(txn->db,
                   "SELECT json_group_array(fingerprint) AS elsewhere_json FROM (SELECT fingerprint FROM incidents"
                   " WHERE project = ? AND ref <> ? AND fingerprint IS NOT NULL AND trusted ORDER BY id DESC LIMIT ?)",
                   DB_TEXT(txn->incident.project), DB_TEXT(txn->incident.ref), DB_INT(MOST_BASE_FAILURES)));
}

int64_t pull_chain_length(Db *db, int64_t incident) {
    return db_number(db, SQL_CHAIN "SELECT count(*) FROM chain", DB_INT(incident));
}
