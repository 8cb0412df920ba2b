#include "incident/lifecycle/pipeline.h"

#include "base/text.h"
#include "incident/lifecycle/pulls.h"
#include "incident/lifecycle/steps.h"
#include "stages/promote/stage.h"

json_t *pipeline_stages(const IncidentTxn *txn) {
    const Incident *incident = &txn->incident;
    json_t *stages = json_array();
    bool is_ours = incident->checkout || text_after(incident->ref, "refs/heads/");
    bool is_fork = text_equal(json_get_text(incident_pull(incident), "origin"), "fork");

    FOR_EACH_ITEM (name, json_object_get(txn->project->pipelines, incident->pipeline)) {
        json_t *stage = json_object_get(txn->project->stages, json_string_value(name));
        if (is_fork ? text_equal(json_get_text(stage, "type"), "push") : is_ours)
            json_array_append(stages, stage);
    }
    return stages;
}

bool pipeline_passed(const IncidentTxn *txn, const json_t *stage, const json_t *candidate) {
    SCOPED(memory_release) char *target = step_target(txn, stage);
    SCOPED(json_release)
    json_t *last = db_row(txn->db,
                          "SELECT digest, head FROM steps WHERE incident = ? AND stage = ? AND target = ?"
                          " AND state = 'passed' ORDER BY id DESC LIMIT 1",
                          DB_INT(txn->incident.id), DB_TEXT(json_get_text(stage, "name")), DB_TEXT(target));

    /* A rebase brings upstream's new commits along, and they must not reach production without passing staging. */
    const char *key = stage_type(stage)->deploys_tree ? "head" : "digest";
    return last && text_equal(json_get_text(last, key), json_get_text(candidate, key));
}

const json_t *pipeline_next(const IncidentTxn *txn, const json_t *candidate) {
    SCOPED(json_release) json_t *stages = pipeline_stages(txn);

    FOR_EACH_ITEM (stage, stages)
        if (!pipeline_passed(txn, stage, candidate))
            return stage;
    return NULL;
}
