#include "incident/output/targets.h"

#include "base/text.h"
#include "incident/output/view.h"
#include "stages/promote/stage.h"
#include "store/schema.h"

/* Projects can share a target, and the caller may not see them all. */
#define IS_VISIBLE "(?2 IS NULL OR i.project IN (SELECT value FROM json_each(?2)))"

static json_t *target_view(Db *db, const json_t *projects, const char *project, const json_t *stage,
                           const char *target) {
    json_t *live = db_row(db,
                          "SELECT incident, fixer, digest, head AS \"commit\", time, s.doubt FROM steps s"
                          " JOIN incidents i ON i.id = incident WHERE " IS_VISIBLE
                          " AND s.id = (SELECT max(id) FROM steps WHERE target = ?1 AND state = 'passed')",
                          DB_TEXT(target), DB_JSON(projects));
    json_t *hold = db_row(db,
                          "SELECT incident, time, iif(EXISTS (SELECT 1 FROM steps WHERE target = ?1 AND state = 'stuck'"
                          "  AND +incident = h.incident), 'true', 'false') AS stuck_json"
                          " FROM holds h LEFT JOIN incidents i ON i.id = incident"
                          " WHERE target = ?1 AND (i.id IS NULL OR " IS_VISIBLE ")",
                          DB_TEXT(target), DB_JSON(projects));
    SCOPED(json_release)
    json_t *view = db_row(db,
                          "SELECT (SELECT incident FROM steps s JOIN incidents i ON i.id = incident WHERE target = ?1"
                          "  AND s.state IN ('applying', 'failed', 'undoing') AND " IS_VISIBLE ") AS busy,"
                          " (SELECT json_group_array(id) FROM incidents WHERE " SQL_IS_OPEN
                          "  AND state = 'waiting' AND +project = ?3 AND stage = ?4) AS waiting_json",
                          DB_TEXT(target), DB_JSON(projects), DB_TEXT(project), DB_TEXT(json_get_text(stage, "name")));

    return json_pack("{s:s, s:s, s:s, s:o, s:o?, s:o?, s:O?, s:O?}", "project", project, "stage",
                     json_get_label(stage, "name"), "type", json_get_label(stage, "type"), "target", json_text(target),
                     "live", view_time(live, "time"), "hold", view_time(hold, "time"), "busy",
                     json_object_get(view, "busy"), "waiting", json_object_get(view, "waiting"));
}

static bool targets_have(const json_t *targets, const char *target) {
    FOR_EACH_ITEM (known, targets)
        if (text_equal(json_get_text(known, "target"), target))
            return true;
    return false;
}

/* A branch that was pushed to, or a stage that has left the configuration. */
static void other_holds_add(Db *db, const json_t *projects, json_t *targets) {
    SCOPED(json_release)
    json_t *holds = db_rows(db,
                            "SELECT project, h.target, options_json FROM holds h CROSS JOIN incidents i"
                            " ON i.id = h.incident JOIN steps s ON s.id = (SELECT max(id) FROM steps"
                            "  WHERE incident = h.incident AND +target = h.target)"
                            " WHERE options_json ->> 'type' <> ?1 AND " IS_VISIBLE " ORDER BY h.time",
                            DB_TEXT("pr"), DB_JSON(projects));

    FOR_EACH_ITEM (hold, holds)
        if (!targets_have(targets, json_get_text(hold, "target")))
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
