/* An incident that has made way keeps the identity TREE/ID. */
#include "store/records/saves.h"

#include "store/query.h"

#define MOST_OVERWRITES 2

void saves_note_own(Db *db, const Incident *incident, const json_t *event) {
    db_run(db, "DELETE FROM own_trees WHERE tree = ? AND (SELECT project FROM incidents WHERE id = incident) = ?",
           DB_TEXT(json_get_text(event, "former")), DB_TEXT(incident->project));
    if (json_get_text(event, "tree"))
        db_run(db, "INSERT OR IGNORE INTO own_trees (tree, incident) VALUES (?, ?)",
               DB_TEXT(json_get_text(event, "tree")), DB_INT(incident->id));
}

bool saves_is_own(Db *db, const char *project, const char *tree) {
    return db_number(db, "SELECT 1 FROM own_trees JOIN incidents ON id = incident WHERE tree = ? AND project = ?",
                     DB_TEXT(tree), DB_TEXT(project));
}

/* A fix that a stage wrote is known to be lost. Any other mending may have been taken back by `darn undo`. */
void saves_make_way(Db *db, const char *project, const char *ref, const char *tree, bool edited) {
    db_run(db,
           "UPDATE incidents SET identity = identity || '/' || id WHERE project = ? AND ref = ? AND identity = ?"
           " AND (? AND state IN ('verified', 'promoted', 'superseded') OR EXISTS (SELECT 1 FROM steps s"
           "  WHERE s.incident = incidents.id AND s.state = 'passed' AND s.options_json ->> 'type' = 'worktree'))",
           DB_TEXT(project), DB_TEXT(ref), DB_TEXT(tree), DB_INT(edited));
}

bool saves_keep_overwriting(Db *db, const Incident *incident, const char *target) {
    return incident->checkout && db_number(db,
                                           "SELECT count(*) FROM incidents now JOIN incidents i USING (project, ref)"
                                           " JOIN steps s ON s.incident = i.id WHERE now.id = ?"
                                           " AND i.identity BETWEEN now.identity || '/' AND now.identity || '0'"
                                           " AND s.target = ? AND s.state = 'passed'",
                                           DB_INT(incident->id), DB_TEXT(target)) >= MOST_OVERWRITES;
}
