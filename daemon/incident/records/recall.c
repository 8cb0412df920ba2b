#include "incident/records/recall.h"

#include "base/text.h"
#include "incident/records/logbook.h"
#include "stages/common/repair_history.h"
#include "store/lifecycle/candidates.h"
#include "store/records/model_costs.h"

json_t *recall_memory(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    const char *default_ref = txn->project->ref, *state = txn->engine->state;
    SCOPED(json_release) json_t *greens = recall_greens(txn->db, incident, default_ref);
    SCOPED(json_release) json_t *versions = recall_versions(txn->db, incident->project);
    SCOPED(json_release) json_t *replays = recall_replays(txn->db, incident, default_ref, MEMORY_REPLAY_LIMIT);
    SCOPED(json_release) json_t *models = model_costs_models(txn->db, incident->id);
    SCOPED(memory_release) char *costs_file = model_costs_path(state);
    SCOPED(memory_release) char *transcripts = logbook_transcripts(state, incident->id, incident->now.race);

    return repair_history_to_json(&(RepairHistory){
        .greens = greens,
        .green_versions = versions,
        .base_ref = text_equal(incident->ref, default_ref) ? NULL : default_ref,
        .replays = replays,
        .models = models,
        .costs_file = costs_file,
        .transcripts = transcripts,
    });
}

void recall_learn(IncidentTxn *txn, const RepairResult *result) {
    const Incident *incident = &txn->incident;
    bool green = result->outcome == REPAIR_GREEN, trusted = result->origin != ORIGIN_UNTRUSTED;
    SCOPED(json_release)
    json_t *failure = json_pack("{s:s*, s:s*, s:O*, s:O*, s:O*, s:o*, s:O*, s:O*, s:s*, s:O*, s:O*}", "excerpt",
                                result->excerpt, "fingerprint", result->fingerprint, "failed_tests",
                                result->failed_tests, "known_failures", result->known_failures, "culprit",
                                result->culprit, "drift", result->checked ? json_boolean(result->drift) : NULL,
                                "drifted", result->drifted, "baseline", result->baseline, "failed_check", result->check,
                                "job_choice", result->job_choice, "time", result->time);

    recall_store_failure(txn->db, incident->id, green || result->outcome == REPAIR_INFRA ? NULL : failure, trusted);
    if (green && (trusted || !text_after(incident->ref, "refs/heads/")))
        recall_green(txn->db, incident->project, incident->ref, incident->checkout, incident->now.base, "check");
    if (green && result->versions && result->origin == ORIGIN_DEFAULT)
        recall_store_versions(txn->db, incident->project, result->versions);
}

void recall_known_failures(IncidentTxn *txn) {
    json_t *baseline = json_object_get(txn->incident.failure, "baseline");

    if (json_is_object(baseline))
        json_object_set(txn->spec, "baseline", baseline);
    SCOPED(stored_candidate_release) StoredCandidate fix = candidate_current(txn->db, &txn->incident);
    json_t *choice = json_deep_copy(json_object_get(txn->incident.failure, "job_choice"));
    if (fix.left) {
        choice = choice ?: json_object();
        json_object_update_new(choice, json_pack("{s:O, s:s*}", "left", fix.left, "lead", fix.lead));
    }
    json_object_set_new(txn->spec, "job_choice", choice);
}

json_t *recall_job_choice(const Incident *incident) {
    json_t *failed = json_array();

    FOR_EACH_ITEM (job, incident->jobs)
        if (!json_get_text(job, "skip"))
            json_array_append_new(failed, json_pack("{s:s, s:s*}", "name", json_get_label(job, "name"), "workflow",
                                                    json_get_text(job, "workflow")));
    json_t *pull = incident->pull ? json_pack("{s:O*, s:O*}", "number", json_object_get(incident->pull, "number"),
                                              "base_ref", json_object_get(incident->pull, "base_ref"))
                                  : NULL;
    return json_pack("{s:o, s:o*}", "failed", failed, "pull", pull);
}
