#include "store/intake/incidents.h"

#include "base/quantity.h"
#include "store/query.h"
#include "store/schema.h"

/* It is neither a checkout's nor a submitted change's. */
#define SQL_IS_UPSTREAM "checkout IS NULL AND source <> 'submit'"

int incident_create(Db *db, const NewIncident *fresh, int64_t *ret_id, Error *err) {
    SCOPED(incident_release) Incident incident = {0};

    if (db_number(db, "SELECT count(*) FROM incidents WHERE " SQL_IS_OPEN) >= OPEN_INCIDENT_LIMIT)
        return error_set(err, -EBUSY, "the queue is full: %d incidents are open", OPEN_INCIDENT_LIMIT);
    *ret_id = db_number(db,
                        "INSERT INTO incidents (project, ref, sha, base, identity, source, pipeline, checkout,"
                        " created, updated, state) VALUES (?1, ?2, ?3, ?3, ?4, ?5, ?6, ?7, ?8, ?8, 'queued')"
                        " RETURNING id",
                        DB_TEXT(fresh->project), DB_TEXT(fresh->ref), DB_TEXT(fresh->sha), DB_TEXT(fresh->identity),
                        DB_TEXT(fresh->source), DB_TEXT(pipeline_kind_name(fresh->pipeline)), DB_TEXT(fresh->checkout),
                        DB_INT(realtime_usec()));
    if (incident_load(db, *ret_id, &incident))
        incident_note(db, &incident, "opened by %s for %s at %.12s", fresh->source, fresh->ref, fresh->sha);
    return 0;
}

int64_t incident_of_identity(Db *db, const char *project, const char *ref, const char *identity) {
    return db_number(db, "SELECT id FROM incidents WHERE project = ? AND ref = ? AND identity = ?", DB_TEXT(project),
                     DB_TEXT(ref), DB_TEXT(identity));
}

int64_t incident_of_commit(Db *db, const char *project, const char *ref, const char *sha) {
    return db_number(db,
                     "SELECT id FROM incidents WHERE project = ?1 AND sha = ?2 AND " SQL_IS_UPSTREAM " AND (ref = ?3"
                     " OR ref GLOB '" UNKNOWN_REF_PREFIX "*' OR ?3 GLOB '" UNKNOWN_REF_PREFIX "*')"
                     " ORDER BY ref <> ?3, id DESC",
                     DB_TEXT(project), DB_TEXT(sha), DB_TEXT(ref));
}

int64_t incident_of_labelling(Db *db, const char *project, int64_t issue, int64_t labelling) {
    return db_number(
        db, "SELECT id FROM incidents WHERE project = ? AND issue_number = ? AND issue_json ->> 'labelling' = ?",
        DB_TEXT(project), DB_INT(issue), DB_INT(labelling));
}

int64_t incident_of_thread(Db *db, const char *project, int64_t pull, int64_t issue) {
    return db_number(db,
                     "SELECT max(id) FROM (SELECT id FROM incidents WHERE project = ?1 AND pull_number = ?2"
                     " UNION ALL SELECT id FROM incidents WHERE project = ?1 AND issue_number = ?3)",
                     DB_TEXT(project), DB_ID(pull), DB_ID(issue));
}

bool incident_covers_tip(Db *db, const char *project, const char *ref, const char *sha) {
    return incident_of_identity(db, project, ref, sha) ||
           db_number(db,
                     "SELECT 1 FROM incidents WHERE " SQL_IS_OPEN " AND project = ? AND ref = ? AND " SQL_IS_UPSTREAM,
                     DB_TEXT(project), DB_TEXT(ref)) ||
           db_number(db,
                     "SELECT 1 FROM incidents i LEFT JOIN candidates c ON c.id = i.candidate WHERE project = ?"
                     " AND ref = ? AND ? IN (i.base, c.base) AND " SQL_IS_UPSTREAM,
                     DB_TEXT(project), DB_TEXT(ref), DB_TEXT(sha));
}

json_t *incidents_open_refs(Db *db, const char *project) {
    return db_rows(db, "SELECT id, ref FROM incidents WHERE " SQL_IS_OPEN " AND project = ?", DB_TEXT(project));
}

void incident_store_origin(Db *db, int64_t id, const json_t *pull, int64_t parent) {
    db_run(db, "UPDATE incidents SET pull_json = ?, parent = ? WHERE id = ?", DB_JSON(pull), DB_ID(parent), DB_INT(id));
}

void incident_store_ref(Db *db, int64_t id, const char *ref, PipelineKind pipeline, const json_t *pull) {
    db_run(db, "UPDATE incidents SET ref = ?, pipeline = ?, pull_json = ? WHERE id = ?", DB_TEXT(ref),
           DB_TEXT(pipeline_kind_name(pipeline)), DB_JSON(pull), DB_INT(id));
}

void incident_store_jobs(Db *db, int64_t id, const json_t *jobs) {
    db_run(db, "UPDATE incidents SET jobs_json = ? WHERE id = ?", DB_JSON(jobs), DB_INT(id));
}

void incident_store_issue(Db *db, int64_t id, const json_t *issue) {
    db_run(db, "UPDATE incidents SET issue_json = ? WHERE id = ?", DB_JSON(issue), DB_INT(id));
}

void incident_store_merged(Db *db, int64_t id, const char *merged) {
    db_run(db, "UPDATE incidents SET merged = ? WHERE id = ?", DB_TEXT(merged), DB_INT(id));
}
