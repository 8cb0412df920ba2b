#include "incident/lifecycle/pushes.h"

#include <inttypes.h>

#include "base/log.h"

void pushes_record(Engine *engine, int64_t incident, const json_t *event) {
    Error err = {0};

    db_begin(engine->db);
    db_run(engine->db,
           "INSERT INTO pushes (project, incident, step, sha, kind, branch, landed, pull_json, ci, detail)"
           " SELECT project, id, ?, ?, ?, ?, ?, ?, ?, ? FROM incidents WHERE id = ?"
           " ON CONFLICT (step, sha) DO UPDATE SET landed = landed OR excluded.landed,"
           " pull_json = coalesce(excluded.pull_json, pull_json), ci = coalesce(excluded.ci, ci),"
           " detail = coalesce(excluded.detail, detail)",
           DB_INT(json_get_int(event, "step")), DB_TEXT(json_get_text(event, "sha")),
           DB_TEXT(json_get_text(event, "kind")), DB_TEXT(json_get_text(event, "branch")),
           DB_INT(json_get_bool(event, "landed")), DB_JSON(json_object_get(event, "pull")),
           DB_TEXT(json_get_text(event, "ci")), DB_TEXT(json_get_text(event, "detail")), DB_INT(incident));
    if (db_commit(engine->db, &err) < 0)
        log_error("incident %" PRId64 ": cannot record its commit: %s", incident, err.message);
    engine_wake(engine);
}

void pushes_hear(Engine *engine, const char *project, const char *sha) {
    if (db_number(engine->db, "UPDATE pushes SET news = 1 WHERE project = ? AND sha = ? AND ci = 'pending' RETURNING 1",
                  DB_TEXT(project), DB_TEXT(sha)))
        engine_wake(engine);
}

json_t *pushes_view(Db *db, int64_t incident) {
    return db_rows(db,
                   "SELECT sha, kind, stage, branch, iif(kind = 'fix' AND state = 'undone', 'true', 'false') AS"
                   " undone_json, pull_json, iif(kind = 'fix' AND coalesce(ci, 'pending') = 'pending',"
                   "  iif(state = 'applying', 'pending', 'unconfirmed'), ci) AS ci, coalesce(detail, '') AS detail"
                   " FROM pushes p JOIN steps s ON s.id = p.step WHERE p.incident = ? AND landed ORDER BY p.id",
                   DB_INT(incident));
}
