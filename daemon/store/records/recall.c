#include "store/records/recall.h"

#include "base/quantity.h"
#include "store/query.h"

#define GREENS_PER_REF 16
#define MOST_REPLAYS 256

void recall_green(Db *db, const char *project, const char *ref, const char *checkout, const char *sha, const char *by) {
    db_run(db,
           "INSERT INTO greens (project, ref, checkout, sha, witness, time) VALUES (?, ?, ?, ?, ?, ?)"
           " ON CONFLICT DO UPDATE SET witness = excluded.witness, time = excluded.time"
           " WHERE excluded.witness <> 'signal'",
           DB_TEXT(project), DB_TEXT(ref), DB_TEXT(checkout ?: ""), DB_TEXT(sha), DB_TEXT(by), DB_INT(realtime_usec()));
    db_run(db,
           "DELETE FROM greens WHERE rowid IN (SELECT rowid FROM greens WHERE project = ? AND ref = ? AND checkout = ?"
           " ORDER BY time DESC LIMIT -1 OFFSET ?)",
           DB_TEXT(project), DB_TEXT(ref), DB_TEXT(checkout ?: ""), DB_INT(GREENS_PER_REF));
}

/* One job of a CI run may pass while another fails, so a signal does not count for a commit that is known to fail. */
json_t *recall_greens(Db *db, const Incident *incident, const char *default_ref) {
    return db_column(db,
                     "SELECT sha FROM greens g WHERE project = ?1 AND ref IN (?2, ?3) AND checkout IN ('', ?4)"
                     " AND (witness <> 'signal' OR sha <> ?5 AND NOT EXISTS (SELECT 1 FROM incidents"
                     "  WHERE project = ?1 AND ref = g.ref AND identity = g.sha AND failure_json IS NOT NULL))"
                     " ORDER BY ref <> ?2, time DESC",
                     DB_TEXT(incident->project), DB_TEXT(incident->ref), DB_TEXT(default_ref),
                     DB_TEXT(incident->checkout), DB_TEXT(incident->now.base));
}

/* How far this incident is trusted is known only once its job has fetched. So an untrusted patch is offered only to its
 * own ref, and only if that is no branch, which no trusted work can be on. A checkout's may hold unpublished work.
 * A submitted patch, whose fixer has an '@', is not replayed: it would pass as `replay`'s, with no approval. A fixer
 * runs its branch's code, so what it made on another branch has no makers that `auto` could trust here. */
json_t *recall_replays(Db *db, const Incident *incident, const char *default_ref, int64_t per_failure) {
    return db_rows(db,
                   "SELECT fingerprint, incident, fixer, flags_json, flag_reasons_json, makers_json, base, head FROM"
                   " (SELECT *, row_number() OVER (PARTITION BY fingerprint ORDER BY incident DESC) AS place FROM"
                   "  (SELECT fingerprint, max(i.id) AS incident, fixer, flags_json, flag_reasons_json, c.base, head,"
                   "   iif(ref IN (?2, ?6), makers_json, NULL) AS makers_json"
                   "   FROM incidents i JOIN candidates c ON c.id = i.candidate"
                   "   WHERE project = ?1 AND fingerprint IS NOT NULL AND head IS NOT NULL AND spent IS NULL"
                   "   AND (trusted OR ref = ?2 AND ref NOT GLOB 'refs/heads/*')"
                   "   AND (checkout IS NULL OR checkout = ?3) AND NOT instr(fixer, '@')"
                   "   AND digest NOT IN (SELECT digest FROM rejections WHERE project = ?1)"
                   "   AND digest NOT IN (SELECT digest FROM rollbacks WHERE project = ?1)"
                   "   GROUP BY fingerprint, digest))"
                   " WHERE place <= ?4 ORDER BY incident DESC LIMIT ?5",
                   DB_TEXT(incident->project), DB_TEXT(incident->ref), DB_TEXT(incident->checkout), DB_INT(per_failure),
                   DB_INT(MOST_REPLAYS), DB_TEXT(default_ref));
}

void recall_forget_patch(Db *db, const Incident *incident) {
    db_run(db,
           "INSERT OR IGNORE INTO rollbacks (project, digest) SELECT ?1, digest FROM candidates WHERE id = ?2"
           " UNION SELECT ?1, digest FROM steps WHERE incident = ?3"
           " AND fixer = (SELECT fixer FROM candidates WHERE id = ?2) AND race = ?4",
           DB_TEXT(incident->project), DB_INT(incident->now.candidate), DB_INT(incident->id),
           DB_INT(incident->now.race));
    db_run(db, "DELETE FROM greens WHERE witness = 'fix' AND sha = (SELECT head FROM candidates WHERE id = ?)",
           DB_INT(incident->now.candidate));
}

void recall_store_failure(Db *db, int64_t incident, const json_t *failure, bool trusted) {
    db_run(db, "UPDATE incidents SET failure_json = ?, fingerprint = nullif(?, ''), trusted = ? WHERE id = ?",
           DB_JSON(failure), DB_TEXT(json_get_text(failure, "fingerprint")), DB_INT(trusted), DB_INT(incident));
}

void recall_store_versions(Db *db, const char *project, const json_t *versions) {
    db_run(db, "INSERT OR REPLACE INTO versions (project, versions_json) VALUES (?, ?)", DB_TEXT(project),
           DB_JSON(versions));
}

json_t *recall_versions(Db *db, const char *project) {
    SCOPED(json_release)
    json_t *row = db_row(db, "SELECT versions_json FROM versions WHERE project = ?", DB_TEXT(project));
    return json_incref(json_object_get(row, "versions"));
}
