#include "incident/lifecycle/pipeline.h"

#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "forge/pull.h"
#include "incident/records/recall.h"
#include "stages/promote/stage.h"
#include "store/records/views.h"

#define TIMEOUT_WITHOUT_PROJECT (10 * USEC_PER_MINUTE)

/* It never reaches the default branch, a checkout or a release. */
static bool takes_partial_fix(const Incident *incident, const StageType *type) {
    return type->kind.publishes && (type->opens_pull || incident->pipeline == PIPELINE_PULL_REQUEST);
}

json_t *pipeline_stages(const IncidentTxn *txn) {
    SCOPED(stored_candidate_release) StoredCandidate fix = candidate_current(txn->db, &txn->incident);
    const Incident *incident = &txn->incident;
    json_t *stages = json_array();
    bool is_ours = incident->checkout || text_after(incident->ref, REF_BRANCH_PREFIX);
    bool is_fork = pull_read(incident->pull).origin == HEAD_FORK;

    FOR_EACH_ITEM (name, json_object_get(txn->project->pipelines, pipeline_kind_name(incident->pipeline))) {
        json_t *stage = json_object_get(txn->project->stages, json_string_value(name));
        if ((is_fork ? stage_type(stage)->serves_forks : is_ours) &&
            (!fix.left || takes_partial_fix(incident, stage_type(stage))))
            json_array_append(stages, stage);
    }
    return stages;
}

char *pipeline_target(const IncidentTxn *txn, const json_t *stage) {
    const Incident *incident = &txn->incident;
    return stage_target_of(incident->project, stage, incident->id, incident->ref, incident->sha);
}

bool pipeline_passed(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate) {
    SCOPED(memory_release) char *target = pipeline_target(txn, stage);
    SCOPED(step_release) Step last = step_live_in(txn->db, txn->incident.id, json_get_text(stage, "name"), target);

    /* A rebase brings upstream's new commits along, and they must not reach production without passing staging. */
    return last.id && (stage_type(stage)->deploys_tree ? text_equal(last.head, candidate->head)
                                                       : text_equal(last.digest, candidate->digest));
}

const json_t *pipeline_next(const IncidentTxn *txn, const StoredCandidate *candidate) {
    SCOPED(json_release) json_t *stages = pipeline_stages(txn);

    FOR_EACH_ITEM (stage, stages)
        if (!pipeline_passed(txn, stage, candidate))
            return stage;
    return NULL;
}

json_t *step_job(IncidentTxn *txn, const Step *step, const char *job, JobDone done) {
    static const char *const background_keys[] = {"pull", "jobs", "issue", "failure"};
    const Incident *incident = &txn->incident;
    json_t *spec = txn_job(txn, job, done);

    if (!project_is_configured(txn->project))
        json_object_set_new(
            spec, "project",
            json_pack("{s:s, s:I}", "name", incident->project, "timeout", (json_int_t) TIMEOUT_WITHOUT_PROJECT));
    recall_known_failures(txn);

    (void) incident_save(txn->db, incident);
    json_t *view = view_incident(txn->db, incident->id), *background = step_background(txn->db, step);
    json_object_update_new(
        view, json_pack("{s:s, s:s, s:s}", "fixer", step->fixer, "digest", step->digest, "commit", step->head));
    for (size_t i = 0; i < COUNT_OF(background_keys); i++)
        json_object_set(background, background_keys[i], json_object_get(incident->row, background_keys[i]));

    json_object_set_new(spec, "incident", view);
    json_object_set_new(spec, "background", background);
    json_object_set(spec, "config_file", json_object_get(txn->engine->config, "file"));
    json_object_set_new(spec, "earlier", steps_earlier(txn->db, step));
    json_object_update_new(spec, json_pack("{s:I, s:O*, s:s, s:s, s:b}", "step", (json_int_t) step->id, "options",
                                           step->options, "base", step->base, "head", step->head, "from_checkout",
                                           incident->checkout != NULL));
    return spec;
}

bool step_resumes(const IncidentTxn *txn, const Step *step) {
    const StageType *type = stage_type(step->options);
    return type && type->resumes && project_is_configured(txn->project) && txn->incident.now.unwind == UNWIND_NONE &&
           step->state == STEP_APPLYING;
}
