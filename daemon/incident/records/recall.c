#include "incident/records/recall.h"

#include "base/text.h"
#include "incident/records/logbook.h"
#include "stages/common/repair_history.h"
#include "store/records/model_costs.h"

json_t *recall_memory(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    const char *usual = txn->project->ref;
    SCOPED(memory_release) char *costs = model_costs_path(txn->engine->state);
    SCOPED(memory_release)
    char *transcripts = logbook_transcripts(txn->engine->state, incident->id, incident->now.race);

    return json_pack("{s:o, s:o*, s:s*, s:o, s:o, s:s, s:s}", "greens", recall_greens(txn->db, incident, usual),
                     "green_versions", recall_versions(txn->db, incident->project), "base_ref",
                     text_equal(incident->ref, usual) ? NULL : usual, "replays",
                     recall_replays(txn->db, incident, usual, MEMORY_REPLAY_LIMIT), "models",
                     model_costs_models(txn->db, incident->id), "ledger", costs, "transcripts", transcripts);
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

    recall_store_failure(txn->db, incident->id, failure, trusted);
    if (green && (trusted || !text_after(incident->ref, "refs/heads/")))
        recall_green(txn->db, incident->project, incident->ref, incident->checkout, incident->now.base, "check");
    if (green && versions && text_equal(origin, "default"))
        recall_store_versions(txn->db, incident->project, versions);
}

void recall_known_failures(IncidentTxn *txn) {
    json_t *baseline = json_object_get(txn->incident.failure, "baseline");

    if (!json_is_object(baseline))
        return;
    /* The spec shares its project with the configuration. */
    json_t *project = json_copy(json_object_get(txn->spec, "project"));
    json_object_set(project, "baseline", baseline);
    json_object_set_new(txn->spec, "project", project);
}
