#include "store/records/audit.h"

#include "store/query.h"

void audit_record(Db *db, const AuditEntry *entry) {
    db_run(db,
           "INSERT INTO audit (time, actor, via, action, project, incident, stage, digest, detail)"
           " VALUES (?, ?, ?, ?, ?, ?, nullif(?, ''), ?, ?)",
           DB_INT(realtime_usec()), DB_TEXT(entry->actor), DB_TEXT(entry->via), DB_TEXT(entry->action),
           DB_TEXT(entry->project ?: ""), DB_ID(entry->incident), DB_TEXT(entry->stage), DB_TEXT(entry->digest),
           DB_TEXT(entry->detail ?: ""));
}

/* An approval may choose another candidate, and a retry lets go of the one that it had. */
void audit_action(Db *db, const Incident *incident, const IncidentProgress *before, const char *actor, const char *via,
                  const char *action) {
    int64_t candidate = incident->now.candidate ?: before->candidate;
    SCOPED(memory_release) char *digest = db_text(db, "SELECT digest FROM candidates WHERE id = ?", DB_INT(candidate));

    audit_record(db, &(AuditEntry){actor, via, action, incident->project, before->stage, digest, incident->now.reason,
                                   incident->id});
}

#define SELECT_AUDIT(filter)                                                                                           \
    "SELECT id, time, actor, via, action, nullif(project, '') AS project, incident, stage, digest, detail FROM audit"  \
    " WHERE id < ?1 " filter " ORDER BY id DESC LIMIT ?2"

json_t *audit_list(Db *db, const json_t *projects, int64_t incident, int64_t before, int64_t limit, bool for_admin) {
    json_t *rows;

    if (incident)
        rows = db_rows(db, SELECT_AUDIT("AND incident = ?4 AND " SQL_IS_VISIBLE("?3")), DB_INT(before), DB_INT(limit),
                       DB_JSON(projects), DB_INT(incident));
    else if (projects)
        rows =
            db_rows(db, SELECT_AUDIT("AND " SQL_IN_PROJECTS("?3")), DB_INT(before), DB_INT(limit), DB_JSON(projects));
    else
        rows = db_rows(db, SELECT_AUDIT("AND (?3 OR action NOT LIKE 'token-%' AND action NOT LIKE 'log%')"),
                       DB_INT(before), DB_INT(limit), DB_INT(for_admin));
    return rows_spell_time(rows);
}
