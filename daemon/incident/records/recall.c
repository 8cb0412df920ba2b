#include "incident/records/recall.h"

#include "base/quantity.h"
#include "base/text.h"
#include "incident/records/logbook.h"
#include "incident/records/model_costs.h"
#include "stages/common/repair_history.h"
#include "stages/race/submitted.h"

#define GREENS_PER_REF 16
#define MOST_REPLAYS 256

void recall_green(Db *db, const char *project, const char *ref, const char *checkout, const char *sha, const char *by) {
    db_run(db,
           "INSERT INTO greens (project, ref, checkout, sha, witness, time) VALUES (?, ?, ?, ?, ?, ?)"
           " ON CONFLICT DO UPDATE SET witness = excluded.witness, time = excluded.time"
           " WHERE excluded.witness <> 'signal'",
           DB_TEXT(project), DB_TEXT(ref), DB_TEXT(checkout ?: ""), DB_TEXT(sha), DB_TEXT(by), DB_INT(realtime_usec()));
    db_run(db,
           "DELETE FROM greens WHERE rowid IN (SELECT rowid FROM greens WHERE project = ? AND ref = ? AND checkout = ?"
           " ORDER BY time DESC LIMIT -1 OFFSET ?)",
           DB_TEXT(project), DB_TEXT(ref), DB_TEXT(checkout ?: ""), DB_INT(GREENS_PER_REF));
}

/* One job of a CI run may pass while another fails, so a signal does not count for a commit that is known to fail. */
static json_t *greens_list(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    SCOPED(json_release)
    json_t *rows = db_rows(txn->db,
                           "SELECT sha FROM greens g WHERE project = ?1 AND ref IN (?2, ?3) AND checkout IN ('', ?4)"
                           " AND (witness <> 'signal' OR sha <> ?5 AND NOT EXISTS (SELECT 1 FROM incidents"
                           "  WHERE project = ?1 AND ref = g.ref AND identity = g.sha AND failure_json IS NOT NULL))"
                           " ORDER BY ref <> ?2, time DESC",
                           DB_TEXT(incident->project), DB_TEXT(incident->ref), DB_TEXT(txn->project->ref),
                           DB_TEXT(incident->checkout), DB_TEXT(incident->now.base));
    json_t *greens = json_array();

    FOR_EACH_ITEM (row, rows)
        json_array_append(greens, json_object_get(row, "sha"));
    return greens;
}

/* How far this incident is trusted is known only once its job has fetched. So an untrusted patch is offered only to its
 * own ref, and only if that is no branch, which no trusted work can be on. A checkout's may hold unpublished work.
 * A submitted patch is not replayed, which would let it pass as `replay`'s, with no approval. A fixer runs its
 * branch's code, so what it made on another branch has no makers that `auto` could trust here. */
static json_t *replays_list(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;

    return db_rows(txn->db,
                   "SELECT fingerprint, incident, fixer, flags_json, flag_reasons_json, makers_json, base, head FROM"
                   " (SELECT *, row_number() OVER (PARTITION BY fingerprint ORDER BY incident DESC) AS place FROM"
                   "  (SELECT fingerprint, max(i.id) AS incident, fixer, flags_json, flag_reasons_json, c.base, head,"
                   "   iif(ref IN (?2, ?6), makers_json, NULL) AS makers_json"
                   "   FROM incidents i JOIN candidates c ON c.id = i.candidate"
                   "   WHERE project = ?1 AND fingerprint IS NOT NULL AND head IS NOT NULL AND spent IS NULL"
                   "   AND (trusted OR ref = ?2 AND ref NOT GLOB 'refs/heads/*')"
                   "   AND (checkout IS NULL OR checkout = ?3) AND NOT instr(fixer, '" SUBMITTED_MARK "')"
                   "   AND digest NOT IN (SELECT digest FROM rejections WHERE project = ?1)"
                   "   AND digest NOT IN (SELECT digest FROM rollbacks WHERE project = ?1)"
                   "   GROUP BY fingerprint, digest))"
                   " WHERE place <= ?4 ORDER BY incident DESC LIMIT ?5",
                   DB_TEXT(incident->project), DB_TEXT(incident->ref), DB_TEXT(incident->checkout),
                   DB_INT(MEMORY_REPLAY_LIMIT), DB_INT(MOST_REPLAYS), DB_TEXT(txn->project->ref));
}

json_t *recall_memory(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    const char *usual = txn->project->ref;
    SCOPED(json_release)
    json_t *green = db_row(txn->db, "SELECT versions_json FROM versions WHERE project = ?", DB_TEXT(incident->project));
    SCOPED(memory_release) char *ledger = model_costs_path(txn->engine->state);
    SCOPED(memory_release)
    char *transcripts = logbook_transcripts(txn->engine->state, incident->id, incident->now.race);

    return json_pack("{s:o, s:O*, s:s*, s:o, s:o, s:s, s:s}", "greens", greens_list(txn), "green_versions",
                     json_object_get(green, "versions"), "base_ref", text_equal(incident->ref, usual) ? NULL : usual,
                     "replays", replays_list(txn), "models", model_costs_models(txn), "ledger", ledger, "transcripts",
                     transcripts);
}

static json_t *failure_of(const json_t *result) {
    static const char *const keys[] = {"excerpt", "fingerprint", "failed_tests", "known_failures",
                                       "culprit", "drift",       "drifted",      "baseline"};
    json_t *failure = json_object();

    for (size_t i = 0; i < COUNT_OF(keys); i++)
        json_object_set(failure, keys[i], json_object_get(result, keys[i]));
    json_object_set(failure, "failed_check", json_object_get(result, "check"));
    return failure;
}

void recall_learn(IncidentTxn *txn, const json_t *result) {
    const Incident *incident = &txn->incident;
    const char *outcome = json_get_text(result, "outcome"), *origin = json_get_text(result, "origin");
    const json_t *versions = json_object_get(result, "versions");
    bool green = text_equal(outcome, "green"), trusted = origin && !text_equal(origin, "untrusted");
    SCOPED(json_release) json_t *failure = green || text_equal(outcome, "infra") ? NULL : failure_of(result);

    db_run(txn->db, "UPDATE incidents SET failure_json = ?, fingerprint = nullif(?, ''), trusted = ? WHERE id = ?",
           DB_JSON(failure), DB_TEXT(json_get_text(failure, "fingerprint")), DB_INT(trusted), DB_INT(incident->id));
    if (green && (trusted || !text_after(incident->ref, "refs/heads/")))
        recall_green(txn->db, incident->project, incident->ref, incident->checkout, incident->now.base, "check");
    if (green && versions && text_equal(origin, "default"))
        db_run(txn->db, "INSERT OR REPLACE INTO versions (project, versions_json) VALUES (?, ?)",
               DB_TEXT(incident->project), DB_JSON(versions));
}

void recall_forget_patch(IncidentTxn *txn) {
    const Incident *incident = &txn->incident;

    db_run(txn->db,
           "INSERT OR IGNORE INTO rollbacks (project, digest) SELECT ?1, digest FROM candidates WHERE id = ?2"
           " UNION SELECT ?1, digest FROM steps WHERE incident = ?3"
           " AND fixer = (SELECT fixer FROM candidates WHERE id = ?2) AND race = ?4",
           DB_TEXT(incident->project), DB_INT(incident->now.candidate), DB_INT(incident->id),
           DB_INT(incident->now.race));
    db_run(txn->db, "DELETE FROM greens WHERE witness = 'fix' AND sha = (SELECT head FROM candidates WHERE id = ?)",
           DB_INT(incident->now.candidate));
}

void recall_known_failures(IncidentTxn *txn) {
    json_t *baseline = json_object_get(json_object_get(txn->incident.row, "failure"), "baseline");

    if (!json_is_object(baseline))
        return;
    /* The spec shares its project with the configuration. */
    json_t *project = json_copy(json_object_get(txn->spec, "project"));
    json_object_set(project, "baseline", baseline);
    json_object_set_new(txn->spec, "project", project);
}
