#include "store/workers/assignments.h"

#include "base/quantity.h"
#include "store/query.h"

#define MOST_DUE 256

#define FROM_DISPATCHES " FROM dispatches d JOIN assignments a ON a.id = d.assignment "
#define SELECT_ASSIGNMENT                                                                                              \
    "SELECT id, incident, race, a.state, reason, expires, attempt, claim, claims_json, heard, losses, brief_json,"     \
    " d.state AS dispatch, key, news, tries" FROM_DISPATCHES

static const char *const state_names[] = {"closed", "open", "claimed", "working", "delivered", NULL};
static const char *const dispatch_names[] = {"over", "due", "unsure", "taken", NULL};

Assignment assignment_from_row(json_t *row) {
    return ROW_READ(
        Assignment, row, FIELD(Assignment, id), FIELD(Assignment, incident), FIELD(Assignment, race),
        FIELD_ENUM(Assignment, state, state_names), FIELD_LABEL(Assignment, reason), FIELD(Assignment, expires),
        FIELD(Assignment, attempt), FIELD(Assignment, claim), FIELD(Assignment, claims), FIELD(Assignment, heard),
        FIELD(Assignment, losses), FIELD(Assignment, brief), FIELD_LABEL(Assignment, key),
        FIELD_ENUM(Assignment, dispatch, dispatch_names), FIELD(Assignment, news), FIELD(Assignment, tries));
}

Assignment assignment_alive(Db *db, int64_t incident) {
    return assignment_from_row(
        db_row(db, SELECT_ASSIGNMENT "WHERE incident = ? AND a.state <> 'closed'", DB_INT(incident)));
}

Assignment assignment_of_race(Db *db, int64_t incident, int64_t race) {
    return assignment_from_row(db_row(db, SELECT_ASSIGNMENT "WHERE incident = ? AND race = ? ORDER BY id DESC LIMIT 1",
                                      DB_INT(incident), DB_INT(race)));
}

Assignment assignment_of_token(Db *db, int64_t id, const char *token) {
    return assignment_from_row(db_row(
        db,
        SELECT_ASSIGNMENT "WHERE id = ? AND token = ? AND a.state IN ('open', 'claimed', 'working') AND expires > ?",
        DB_INT(id), DB_TEXT(token), DB_INT(realtime_usec())));
}

void assignment_open(Db *db, int64_t incident, uint64_t lifetime_usec) {
    uint64_t now = realtime_usec();

    db_run(db,
           "UPDATE assignments SET state = 'closed', reason = 'another took its place', spec_json = NULL"
           " WHERE incident = ? AND state <> 'closed'",
           DB_INT(incident));
    int64_t id = db_number(db, "INSERT INTO assignments (incident, created, expires) VALUES (?, ?, ?) RETURNING id",
                           DB_INT(incident), DB_INT(now), DB_INT(now + lifetime_usec));
    db_run(db, "INSERT INTO dispatches (assignment, key) VALUES (?, printf('%d-%s', ?, lower(hex(randomblob(8)))))",
           DB_INT(id), DB_INT(incident));
}

void assignment_claim(Db *db, int64_t id, const char *claim, const char *node, const json_t *haves) {
    db_run(db,
           "UPDATE assignments SET state = 'claimed', attempt = attempt + 1, claim = ?, node = ?, seen = ?,"
           " haves_json = ?, claims_json = iif(claim IS NULL, claims_json, json_insert(claims_json, '$[#]', claim)),"
           " reason = '', heard = 0, losses = 0, brief_json = NULL WHERE id = ?",
           DB_TEXT(claim), DB_TEXT(node), DB_INT(realtime_usec()), DB_JSON(haves), DB_INT(id));
}

void assignment_begin(Db *db, const Incident *incident, const json_t *spec, uint64_t lifetime_usec) {
    db_run(db, "UPDATE assignments SET race = ?, spec_json = ?, expires = ? WHERE incident = ? AND state = 'claimed'",
           DB_INT(incident->now.race), DB_JSON(spec), DB_INT(realtime_usec() + lifetime_usec), DB_INT(incident->id));
}

json_t *assignment_job_start(Db *db, int64_t id) {
    return db_row(db, "UPDATE assignments SET losses = losses + 1 WHERE id = ? RETURNING spec_json, haves_json",
                  DB_INT(id));
}

void assignment_pack(Db *db, int64_t incident, int64_t attempt, const json_t *brief) {
    db_run(db,
           "UPDATE assignments SET state = 'working', brief_json = ?, losses = 0"
           " WHERE incident = ? AND state = 'claimed' AND attempt = ?",
           DB_JSON(brief), DB_INT(incident), DB_INT(attempt));
}

void assignment_hear(Db *db, int64_t id, int64_t count, const char *failure) {
    db_run(db, "UPDATE assignments SET heard = max(heard, ?), seen = ? WHERE id = ?", DB_INT(count),
           DB_INT(realtime_usec()), DB_INT(id));
    if (failure)
        db_run(db,
               "UPDATE assignments SET claims_json = json_insert(claims_json, '$[#]', claim), claim = NULL, reason = ?"
               " WHERE id = ?",
               DB_TEXT(failure), DB_INT(id));
}

void assignment_deliver(Db *db, int64_t id) {
    db_run(db, "UPDATE assignments SET state = 'delivered', token = NULL, seen = ? WHERE id = ?",
           DB_INT(realtime_usec()), DB_INT(id));
}

bool assignment_revoke(Db *db, int64_t id, const char *reason) {
    return db_number(db,
                     "UPDATE assignments SET state = 'closed', spec_json = NULL, brief_json = NULL,"
                     " reason = iif(reason = '', ?1, 'the worker gave up: ' || reason || '; ' || ?1)"
                     " WHERE id = ?2 AND state NOT IN ('delivered', 'closed') RETURNING 1",
                     DB_TEXT(reason), DB_INT(id));
}

json_t *assignments_summary(Db *db) {
    return db_row(db, "SELECT count(*) AS count, max(news) AS news" FROM_DISPATCHES "WHERE a.state <> 'closed'");
}

json_t *assignments_attempts(Db *db) {
    return db_column(db, "SELECT id || '.' || attempt FROM assignments WHERE state <> 'closed'");
}

json_t *assignment_view(Db *db, const Incident *incident) {
    return db_row(db,
                  "SELECT node, job, news AS trouble" FROM_DISPATCHES "WHERE incident = ?1"
                  " AND (race = ?2 OR a.state <> 'closed' OR (race IS NULL AND ?2 = 0)) ORDER BY a.id DESC LIMIT 1",
                  DB_INT(incident->id), DB_INT(incident->now.race));
}

uint64_t dispatches_next_due(Db *db) {
    return db_number(db, "SELECT max(min(due), 1) FROM dispatches WHERE state <> 'over'");
}

json_t *dispatches_due(Db *db, uint64_t by_usec) {
    return db_rows(db, SELECT_ASSIGNMENT "WHERE d.state <> 'over' AND due <= ? ORDER BY due, id LIMIT ?",
                   DB_INT(by_usec), DB_INT(MOST_DUE));
}

void dispatches_retry_all(Db *db) {
    db_run(db, "UPDATE dispatches SET tries = 0, due = 0 WHERE state <> 'over'");
}

json_t *dispatch_begin(Db *db, int64_t id, const char *token) {
    json_t *row = db_row(db,
                         "UPDATE assignments SET token = ? WHERE id = ? AND state = 'open'"
                         " RETURNING (SELECT project FROM incidents WHERE incidents.id = incident) AS project",
                         DB_TEXT(token), DB_INT(id));

    db_run(db, "UPDATE dispatches SET state = 'unsure' WHERE assignment = ?", DB_INT(id));
    return row;
}

void dispatch_repeat(Db *db, int64_t id) {
    db_run(db, "UPDATE dispatches SET state = 'due' WHERE assignment = ?", DB_INT(id));
}

void dispatch_confirm(Db *db, int64_t id, const char *job, const char *news, uint64_t due_usec) {
    db_run(db, "UPDATE dispatches SET state = 'taken', tries = 0, due = ?, news = ?, job = ? WHERE assignment = ?",
           DB_INT(due_usec), DB_TEXT(news), DB_TEXT(job), DB_INT(id));
}

void dispatch_postpone(Db *db, int64_t id, const char *news, uint64_t due_usec) {
    db_run(db, "UPDATE dispatches SET tries = tries + 1, due = ?, news = ? WHERE assignment = ?", DB_INT(due_usec),
           DB_TEXT(news), DB_INT(id));
}

void dispatch_end(Db *db, int64_t id, const char *job, const char *reason) {
    bool lost = assignment_revoke(db, id, reason);

    db_run(db,
           "UPDATE dispatches SET state = 'over', lost = lost OR ?, news = NULL, job = coalesce(?, job)"
           " WHERE assignment = ?",
           DB_INT(lost), DB_TEXT(job), DB_INT(id));
}

void dispatch_lose(Db *db, int64_t id) {
    db_run(db, "UPDATE dispatches SET lost = 1 WHERE assignment = ?", DB_INT(id));
}

json_t *dispatches_lost(Db *db, int64_t incident) {
    return db_rows(db, "SELECT reason" FROM_DISPATCHES "WHERE incident = ? AND lost ORDER BY a.id DESC",
                   DB_INT(incident));
}
