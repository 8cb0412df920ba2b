#include "store/lifecycle/permits.h"

#include "base/quantity.h"
#include "store/query.h"

void approval_store(Db *db, const Approval *approval, const char *person) {
    db_run(db,
           "INSERT OR REPLACE INTO approvals (incident, stage, target, digest, time, person) VALUES (?, ?, ?, ?, ?, ?)",
           DB_INT(approval->incident), DB_TEXT(approval->stage), DB_TEXT(approval->target), DB_TEXT(approval->digest),
           DB_INT(realtime_usec()), DB_TEXT(person));
}

uint64_t approval_expiry(Db *db, const Approval *approval, uint64_t lifetime_usec) {
    return (uint64_t) db_number(
        db, "SELECT time + ? FROM approvals WHERE incident = ? AND stage = ? AND target = ? AND digest = ?",
        DB_INT(lifetime_usec), DB_INT(approval->incident), DB_TEXT(approval->stage), DB_TEXT(approval->target),
        DB_TEXT(approval->digest));
}

void holds_place(Db *db, const Incident *incident) {
    db_run(db,
           "INSERT OR REPLACE INTO holds (target, incident, time)"
           " SELECT DISTINCT target, incident, ? FROM steps WHERE incident = ? AND race = ?"
           " AND state IN ('undone', 'stuck')",
           DB_INT(realtime_usec()), DB_INT(incident->id), DB_INT(incident->now.race));
    db_run(db, "DELETE FROM approvals WHERE target IN (SELECT target FROM holds WHERE incident = ?)",
           DB_INT(incident->id));
}

int64_t hold_incident(Db *db, const char *target) {
    return db_number(db, "SELECT incident FROM holds WHERE target = ?", DB_TEXT(target));
}

bool hold_lift(Db *db, const char *target) {
    return db_number(db, "DELETE FROM holds WHERE target = ? RETURNING 1", DB_TEXT(target));
}

void pauses_add(Db *db, const char *project, const char *person) {
    db_run(db, "INSERT OR IGNORE INTO pauses (project, person) VALUES (?, ?)", DB_TEXT(project ?: ""), DB_TEXT(person));
}

bool pauses_remove(Db *db, const char *project) {
    db_run(db, "DELETE FROM pauses WHERE project = coalesce(?, project)", DB_TEXT(project));
    return !db_number(db, "SELECT 1 FROM pauses WHERE project = ''");
}

char *pauses_person(Db *db, const char *project) {
    return db_text(db, "SELECT person FROM pauses WHERE project IN ('', ?)", DB_TEXT(project));
}

const char *cap_name(DailyCap cap) {
    static const char *const names[] = {[CAP_INCIDENTS] = "incidents", [CAP_PROMOTIONS] = "promotions"};
    return names[cap];
}

void cap_spend(Db *db, const Incident *incident, DailyCap cap) {
    db_run(db, "INSERT OR IGNORE INTO spending (incident, what, project, time) VALUES (?, ?, ?, ?)",
           DB_INT(incident->id), DB_TEXT(cap_name(cap)), DB_TEXT(incident->project), DB_INT(realtime_usec()));
}

void cap_refund(Db *db, const Incident *incident, DailyCap cap) {
    db_run(db, "DELETE FROM spending WHERE incident = ? AND what = ?", DB_INT(incident->id), DB_TEXT(cap_name(cap)));
}

/* It counts the last 24 hours, since a night spans two dates. */
uint64_t cap_full_until(Db *db, const Incident *incident, DailyCap cap, int64_t limit) {
    const char *what = cap_name(cap);

    if (db_number(db, "SELECT 1 FROM spending WHERE incident = ? AND what = ?", DB_INT(incident->id), DB_TEXT(what)))
        return 0;
    int64_t blocking =
        db_number(db,
                  "SELECT time FROM spending WHERE project = ? AND what = ? AND time > ?"
                  " ORDER BY time DESC LIMIT 1 OFFSET ?",
                  DB_TEXT(incident->project), DB_TEXT(what), DB_INT(realtime_usec() - USEC_PER_DAY), DB_INT(limit - 1));
    return blocking ? (uint64_t) blocking + USEC_PER_DAY : 0;
}
