#include "store/lifecycle/pushes.h"

#include "store/query.h"

void pushes_record(Db *db, int64_t incident, const json_t *event) {
    db_run(db,
           "INSERT INTO pushes (project, incident, step, sha, kind, branch, landed, pull_json, ci, detail)"
           " SELECT project, id, ?, ?, ?, ?, ?, ?, ?, ? FROM incidents WHERE id = ?"
           " ON CONFLICT (step, sha) DO UPDATE SET landed = landed OR excluded.landed,"
           " pull_json = coalesce(excluded.pull_json, pull_json), ci = coalesce(excluded.ci, ci),"
           " detail = coalesce(excluded.detail, detail)",
           DB_INT(json_get_int(event, "step")), DB_TEXT(json_get_text(event, "sha")),
           DB_TEXT(json_get_text(event, "kind")), DB_TEXT(json_get_text(event, "branch")),
           DB_INT(json_get_bool(event, "landed")), DB_JSON(json_object_get(event, "pull")),
           DB_TEXT(json_get_text(event, "ci")), DB_TEXT(json_get_text(event, "detail")), DB_INT(incident));
}

bool pushes_mark_news(Db *db, const char *project, const char *sha) {
    return db_number(db, "UPDATE pushes SET news = 1 WHERE project = ? AND sha = ? AND ci = 'pending' RETURNING 1",
                     DB_TEXT(project), DB_TEXT(sha));
}

bool pushes_take_news(Db *db, int64_t step) {
    return db_number(db, "UPDATE pushes SET news = 0 WHERE step = ? AND news RETURNING 1", DB_INT(step));
}

int64_t pushes_lost(Db *db, int64_t incident) {
    return db_number(db, "SELECT count(*) FROM pushes WHERE incident = ? AND NOT landed", DB_INT(incident));
}

char *pushes_live_reason(Db *db, int64_t incident) {
    return db_text(db,
                   "SELECT s.reason FROM steps s JOIN pushes p ON p.step = s.id"
                   " WHERE s.incident = ? AND state = 'passed' ORDER BY s.id DESC",
                   DB_INT(incident));
}

json_t *pushes_view(Db *db, int64_t incident) {
    return db_rows(db,
                   "SELECT sha, kind, stage, branch, iif(kind = 'fix' AND state = 'undone', 'true', 'false') AS"
                   " undone_json, pull_json, iif(kind = 'fix' AND coalesce(ci, 'pending') = 'pending',"
                   "  iif(state = 'applying', 'pending', 'unconfirmed'), ci) AS ci, coalesce(detail, '') AS detail"
                   " FROM pushes p JOIN steps s ON s.id = p.step WHERE p.incident = ? AND landed ORDER BY p.id",
                   DB_INT(incident));
}
