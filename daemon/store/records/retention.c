#include "store/records/retention.h"

#include "base/quantity.h"
#include "store/query.h"
#include "store/schema.h"

#define BATCH 500

/* An incident stays while it needs a person, while it is its project's newest, and while a target's latest step, or
 * one that this covers, is its own, so that whatever is live can always be rolled back. */
bool retention_expire(Db *db, Retention retention) {
    uint64_t now = realtime_usec(), cutoff = now - retention.incidents_usec;
    SCOPED(json_release)
    json_t *gone = db_rows(
        db,
        "DELETE FROM incidents WHERE id IN (SELECT id FROM incidents i WHERE updated < ? AND NOT " SQL_IS_OPEN
        " AND state <> 'needs-human' AND id < (SELECT max(id) FROM incidents WHERE project = i.project)"
        " AND NOT EXISTS (SELECT 1 FROM steps s WHERE incident = i.id AND state IN ('passed', 'covered') AND NOT EXISTS"
        "  (SELECT 1 FROM steps WHERE target = s.target AND state = 'passed' AND id > s.id"
        "   LIMIT 1 OFFSET 1) AND (state = 'covered' OR NOT EXISTS"
        "  (SELECT 1 FROM steps WHERE target = s.target AND state = 'passed' AND id > s.id))) LIMIT ?) RETURNING id",
        DB_INT(cutoff), DB_INT(BATCH));

    if (json_array_size(gone) >= BATCH)
        return false;

    db_run(db, "DELETE FROM signals WHERE time < ? AND result IS NOT NULL AND log IS NULL", DB_INT(cutoff));
    db_run(db,
           "UPDATE signals SET log = NULL WHERE log IS NOT NULL AND EXISTS"
           " (SELECT 1 FROM incidents WHERE id = incident AND updated < ? AND NOT " SQL_IS_OPEN ")",
           DB_INT(now - retention.logs_usec));
    db_run(db, "DELETE FROM spending WHERE time < ? AND incident NOT IN (SELECT id FROM incidents)",
           DB_INT(now - USEC_PER_DAY));
    db_run(db, "DELETE FROM charges WHERE time < ? AND incident NOT IN (SELECT id FROM incidents)",
           DB_INT(now - USEC_PER_DAY));
    db_run(db, "DELETE FROM alerts WHERE closed < ?", DB_INT(cutoff));
    /* A ref keeps its green commits for as long as it has an incident, and a project keeps its newest. */
    db_run(db,
           "DELETE FROM greens WHERE time < ? AND (project, ref) NOT IN (SELECT project, ref FROM incidents)"
           " AND (project, time) NOT IN (SELECT project, max(time) FROM greens GROUP BY project)",
           DB_INT(cutoff));
    return true;
}

json_t *retention_kept(Db *db, Retention retention) {
    return db_row(db,
                  "SELECT (SELECT group_concat(id) FROM incidents) AS incidents,"
                  " (SELECT group_concat(id) FROM (SELECT id FROM incidents WHERE updated >= ?"
                  "  UNION ALL SELECT id FROM incidents WHERE " SQL_IS_OPEN " OR state = 'needs-human')) AS logs,"
                  " (SELECT group_concat(id) FROM steps WHERE state <> 'undone') AS steps,"
                  " (SELECT json_group_array(sha) FROM (SELECT sha FROM greens WHERE checkout <> ''"
                  "  UNION SELECT sha FROM incidents WHERE checkout IS NOT NULL"
                  "  UNION SELECT sha FROM incidents WHERE " SQL_IS_OPEN ")) AS commits_json,"
                  " (SELECT seq FROM sqlite_sequence WHERE name = 'incidents') AS newest_incident,"
                  " (SELECT seq FROM sqlite_sequence WHERE name = 'steps') AS newest_step",
                  DB_INT(realtime_usec() - retention.logs_usec));
}
