#include "incident/output/targets.h"

#include "base/text.h"
#include "incident/output/view.h"
#include "stages/promote/stage.h"

static json_t *target_view(Db *db, const json_t *projects, const char *project, const json_t *stage,
                           const char *target) {
    const char *name = json_get_label(stage, "name");
    json_t *view =
        json_pack("{s:s, s:s, s:s}", "project", project, "stage", name, "type", json_get_label(stage, "type"));

    json_object_update_new(view, view_target(db, projects, project, name, target));
    return view;
}

static bool targets_have(const json_t *targets, const char *target) {
    FOR_EACH_ITEM (known, targets)
        if (text_equal(json_get_text(known, "target"), target))
            return true;
    return false;
}

/* A branch that was pushed to, or a stage that has left the configuration. */
static void other_holds_add(Db *db, const json_t *projects, json_t *targets) {
    SCOPED(json_release) json_t *holds = view_holds(db, projects);

    FOR_EACH_ITEM (hold, holds)
        if (!text_equal(json_get_text(json_object_get(hold, "options"), "type"), "pr") &&
            !targets_have(targets, json_get_text(hold, "target")))
            json_array_append_new(targets,
                                  target_view(db, projects, json_get_label(hold, "project"),
                                              json_object_get(hold, "options"), json_get_label(hold, "target")));
}

json_t *targets_list(const Engine *engine, const json_t *projects) {
    json_t *targets = json_array(), *stage;
    const char *stage_name;

    FOR_EACH_PROJECT (project, engine) {
        if (projects && !json_has_string(projects, project->name))
            continue;
        json_object_foreach (project->stages, stage_name, stage) {
            const char *type = json_get_text(stage, "type");
            if (text_equal(type, "pr") || text_equal(type, "push"))
                continue;
            SCOPED(memory_release) char *target = stage_target(project->name, stage);
            json_array_append_new(targets, target_view(engine->db, projects, project->name, stage, target));
        }
    }
    other_holds_add(engine->db, projects, targets);
    return targets;
}
