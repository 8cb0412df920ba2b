#include "store/intake/pulls.h"

#include "store/query.h"
#include "store/schema.h"

#define MOST_FAILURES 64

json_t *pull_save(Db *db, const char *project, const json_t *pull, const char *ref) {
    return db_rows(db,
                   "UPDATE incidents SET pull_json = ?1 WHERE id IN (SELECT id FROM incidents WHERE project = ?2"
                   " AND pull_number = ?1 ->> 'number' UNION ALL SELECT id FROM incidents WHERE project = ?2"
                   " AND pull_number IS NULL AND pipeline = 'pull_request' AND +ref = ?3 AND sha = ?1 ->> 'head_sha'"
                   " AND source <> 'submit') AND coalesce(pull_json ->> 'updated', 0) <= ?1 ->> 'updated'"
                   " RETURNING id, " SQL_IS_OPEN " AS is_open",
                   DB_JSON(pull), DB_TEXT(project), DB_TEXT(ref));
}

int64_t pull_parent(Db *db, const char *project, const char *sha, bool fork, int64_t number) {
    return db_number(db,
                     "SELECT incident FROM pushes p JOIN incidents i ON i.id = incident WHERE p.project = ?"
                     " AND p.sha = ? AND (NOT ? OR pull_number = ?)",
                     DB_TEXT(project), DB_TEXT(sha), DB_INT(fork), DB_INT(number));
}

int64_t pull_chain_length(Db *db, int64_t incident) {
    return db_number(db, SQL_CHAIN "SELECT count(*) FROM chain", DB_INT(incident));
}

bool pull_commit_is_revert(Db *db, int64_t incident, const char *sha) {
    return db_number(db, "SELECT 1 FROM pushes WHERE incident = ? AND sha = ? AND kind = 'revert'", DB_INT(incident),
                     DB_TEXT(sha));
}

bool pull_commit_is_worse(Db *db, const char *project, const char *sha) {
    return db_number(db, "SELECT 1 FROM pushes WHERE project = ? AND sha = ? AND ci = 'worse'", DB_TEXT(project),
                     DB_TEXT(sha));
}

/* Two pulls may be each other's base, so only the default branch goes before an older incident. */
int64_t pull_base_incident(Db *db, const Incident *incident, const char *base) {
    return db_number(db,
                     "SELECT id FROM incidents WHERE " SQL_IS_OPEN " AND state IN ('queued', 'repairing')"
                     " AND project = ? AND ref = ? AND checkout IS NULL AND fingerprint IS NULL"
                     " AND (pipeline = 'branch' OR id < ?)",
                     DB_TEXT(incident->project), DB_TEXT(base), DB_INT(incident->id));
}

json_t *pull_base_failures(Db *db, const char *project, const char *base) {
    return db_rows(db,
                   "SELECT id AS incident, sha, fingerprint FROM incidents WHERE project = ? AND ref = ?"
                   " AND checkout IS NULL AND fingerprint IS NOT NULL AND trusted AND state <> 'flaky'"
                   " ORDER BY id DESC LIMIT ?",
                   DB_TEXT(project), DB_TEXT(base), DB_INT(MOST_FAILURES));
}

json_t *pull_failures_elsewhere(Db *db, const Incident *incident) {
    return db_column(db,
                     "SELECT fingerprint FROM incidents WHERE project = ? AND ref <> ? AND fingerprint IS NOT NULL"
                     " AND trusted ORDER BY id DESC LIMIT ?",
                     DB_TEXT(incident->project), DB_TEXT(incident->ref), DB_INT(MOST_FAILURES));
}

ForkHead fork_head_load(Db *db, const char *project, int64_t number) {
    SCOPED(json_release)
    json_t *row =
        db_row(db, "SELECT * FROM fork_pulls WHERE project = ? AND number = ?", DB_TEXT(project), DB_INT(number));
    ForkHead head = {.exists = row != NULL,
                     .since = json_get_int(row, "since"),
                     .seen = json_get_int(row, "seen"),
                     .other_seen = json_get_int(row, "other_seen")};

    snprintf(head.head, sizeof head.head, "%s", json_get_label(row, "head"));
    snprintf(head.allowed, sizeof head.allowed, "%s", json_get_label(row, "allowed"));
    return head;
}

void fork_head_save(Db *db, const char *project, int64_t number, const ForkHead *head) {
    db_run(db,
           "INSERT INTO fork_pulls (project, number, head, since, seen, other_seen, allowed)"
           " VALUES (?, ?, ?3, ?4, ?5, ?6, nullif(?7, '')) ON CONFLICT DO UPDATE"
           " SET head = ?3, since = ?4, seen = ?5, other_seen = ?6, allowed = excluded.allowed",
           DB_TEXT(project), DB_INT(number), DB_TEXT(head->head), DB_INT(head->since), DB_INT(head->seen),
           DB_INT(head->other_seen), DB_TEXT(head->allowed));
}

json_t *command_admit(Db *db, const char *project, const char *thread, int64_t number, int64_t id) {
    return db_row(db,
                  "INSERT INTO outbox (project, thread, number, command) VALUES (?1, ?2, ?3, ?4)"
                  " ON CONFLICT DO UPDATE SET command = ?4 WHERE command < ?4"
                  " RETURNING id, comment, offer, offered, offered_first",
                  DB_TEXT(project), DB_TEXT(thread), DB_INT(number), DB_INT(id));
}

void command_answer(Db *db, int64_t outbox_id, const json_t *notice) {
    db_run(db, "UPDATE outbox SET notice_json = ?, asked = 1, changes = changes + 1 WHERE id = ?", DB_JSON(notice),
           DB_INT(outbox_id));
}

/* Only the history has that time. incident_apply() begins its line with the state's name. */
uint64_t command_awaited_since(Db *db, int64_t incident) {
    return db_number(db,
                     "SELECT min(time) FROM events WHERE incident = ?1 AND text GLOB 'waiting*' AND time >"
                     " (SELECT max(time) FROM steps WHERE incident = ?1 AND state = 'passed')",
                     DB_INT(incident));
}
