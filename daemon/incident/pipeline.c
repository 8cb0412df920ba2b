#include "incident/pipeline.h"

#include "base/text.h"
#include "stages/stage.h"

json_t *pipeline_stages(const Turn *turn) {
    const Incident *incident = &turn->incident;
    json_t *stages = json_array();

    if (incident->checkout || text_after(incident->ref, "refs/heads/"))
        FOR_EACH_ITEM (name, json_object_get(json_object_get(turn->project, "pipelines"), incident->pipeline))
            json_array_append(stages,
                              json_object_get(json_object_get(turn->project, "stages"), json_string_value(name)));
    return stages;
}

bool pipeline_passed(const Turn *turn, const json_t *stage, const json_t *candidate) {
    SCOPED(memory_release) char *target = stage_target(turn->incident.project, stage);
    SCOPED(json_release)
    json_t *last = db_row(turn->db,
                          "SELECT digest, head FROM steps WHERE incident = ? AND stage = ? AND target = ?"
                          " AND state = 'passed' ORDER BY id DESC LIMIT 1",
                          DB_INT(turn->incident.id), DB_TEXT(json_get_text(stage, "name")), DB_TEXT(target));

    /* A rebase brings upstream's new commits along, and they must not reach production without passing staging. */
    const char *key = stage_type(stage)->deploys_tree ? "head" : "digest";
    return last && text_equal(json_get_text(last, key), json_get_text(candidate, key));
}

const json_t *pipeline_next(const Turn *turn, const json_t *candidate) {
    SCOPED(json_release) json_t *stages = pipeline_stages(turn);

    FOR_EACH_ITEM (stage, stages)
        if (!pipeline_passed(turn, stage, candidate))
            return stage;
    return NULL;
}
