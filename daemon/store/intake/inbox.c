#include "store/intake/inbox.h"

#include "base/quantity.h"
#include "store/query.h"

enum { MOST_KEPT = 100000, TRIM_EVERY = 256, MOST_COMPARED = 200, BATCH_SIZE = 50 };

void inbox_add(Db *db, const InboxRow *row) {
    int64_t id = db_number(db,
                           "INSERT INTO inbox (time, project, source, key, sha, event_json, result, reason, incident)"
                           " VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                           DB_INT(realtime_usec()), DB_TEXT(row->project), DB_TEXT(row->source), DB_TEXT(row->key),
                           DB_TEXT(json_get_text(row->event, "sha")), DB_JSON(row->event),
                           DB_TEXT(intake_result_name(row->result)), DB_TEXT(row->reason ?: ""), DB_ID(row->incident));

    /* A command that was obeyed stays, so that it is never obeyed again. */
    if (id > MOST_KEPT && id % TRIM_EVERY == 0)
        db_run(db,
               "DELETE FROM inbox WHERE id <= ? AND result IS NOT NULL"
               " AND NOT (result = 'stored' AND key GLOB '" INBOX_COMMENT_KEY "*')",
               DB_INT(id - MOST_KEPT));
}

bool inbox_has(Db *db, const char *project, const char *key, int64_t *ret_incident) {
    SCOPED(json_release)
    json_t *row =
        db_row(db, "SELECT incident FROM inbox WHERE project = ? AND key = ?", DB_TEXT(project), DB_TEXT(key));

    *ret_incident = json_get_int(row, "incident");
    return row != NULL;
}

bool inbox_is_full(Db *db, const char *project) {
    /* Counting takes time, so it is done only once the ids are far enough apart. */
    return db_number(db,
                     "SELECT (SELECT max(id) FROM inbox) - min(id) + 1 FROM inbox WHERE project = ? AND result IS NULL",
                     DB_TEXT(project)) >= INBOX_PENDING_LIMIT &&
           db_number(db, "SELECT count(*) FROM inbox WHERE project = ? AND result IS NULL", DB_TEXT(project)) >=
               INBOX_PENDING_LIMIT;
}

json_t *inbox_events_of(Db *db, const char *project, const char *sha) {
    return db_column(db,
                     "SELECT event_json FROM inbox WHERE sha = ? AND result IS NOT NULL AND +project = ?"
                     " ORDER BY id DESC LIMIT ?",
                     DB_TEXT(sha), DB_TEXT(project), DB_INT(MOST_COMPARED));
}

json_t *inbox_batch(Db *db, const char *project, uint64_t now_usec) {
    SCOPED(json_release)
    json_t *rows = db_rows(db,
                           "SELECT id, time, source, event_json, reason, tries FROM inbox WHERE project = ?"
                           " AND result IS NULL AND due <= ? ORDER BY id LIMIT ?",
                           DB_TEXT(project), DB_INT(now_usec), DB_INT(BATCH_SIZE));
    if (json_array_size(rows) == 0)
        return NULL;

    json_t *batch = db_row(db,
                           "SELECT json_group_array(job.value ->> 'id') AS logged_json FROM incidents,"
                           " json_each(jobs_json) job WHERE project = ? AND sha IN"
                           " (SELECT value ->> '$.event.sha' FROM json_each(?))",
                           DB_TEXT(project), DB_JSON(rows))
                        ?: json_object();
    json_object_set(batch, "events", rows);
    return batch;
}

uint64_t inbox_next_due(Db *db, const char *project) {
    return db_number(db, "SELECT min(due) FROM inbox WHERE project = ? AND result IS NULL", DB_TEXT(project));
}

void inbox_retry_all(Db *db) {
    db_run(db, "UPDATE inbox SET due = 0 WHERE result IS NULL AND due > 0");
}

void inbox_finish(Db *db, int64_t id, IntakeResult result, const char *reason, int64_t incident) {
    db_run(db, "UPDATE inbox SET result = ?, reason = ?, incident = ? WHERE id = ?",
           DB_TEXT(intake_result_name(result)), DB_TEXT(reason), DB_ID(incident), DB_INT(id));
}

void inbox_postpone(Db *db, int64_t id, IntakeResult result, const char *reason, uint64_t due_usec) {
    db_run(db, "UPDATE inbox SET result = ?, reason = ?, tries = tries + 1, due = ? WHERE id = ?",
           DB_TEXT(intake_result_name(result)), DB_TEXT(reason), DB_INT(due_usec), DB_INT(id));
}

void inbox_explain_wait(Db *db, const char *project, const char *reason) {
    db_run(db, "UPDATE inbox SET reason = ? WHERE project = ? AND result IS NULL AND reason = ''", DB_TEXT(reason),
           DB_TEXT(project));
}

bool inbox_note_poll(Db *db, const char *project, const char *source, const char *failure, const json_t *cursor) {
    bool is_repeat = db_number(db, "DELETE FROM inbox WHERE project = ? AND key = 'poll' RETURNING reason IS ?",
                               DB_TEXT(project), DB_TEXT(failure));

    if (failure)
        db_run(db,
               "INSERT INTO inbox (time, project, source, key, event_json, result, reason)"
               " VALUES (?, ?, ?, 'poll', '{\"kind\":\"poll\"}', 'failed', ?)",
               DB_INT(realtime_usec()), DB_TEXT(project), DB_TEXT(source), DB_TEXT(failure));
    else
        db_run(db, "INSERT OR REPLACE INTO cursors (project, cursor_json) VALUES (?, ?)", DB_TEXT(project),
               DB_JSON(cursor));
    return failure && !is_repeat;
}

json_t *inbox_poll_cursor(Db *db, const char *project) {
    return db_row(db, "SELECT cursor_json FROM cursors WHERE project = ?", DB_TEXT(project));
}

json_t *inbox_list(Db *db, const char *project, int64_t limit) {
    json_t *rows = db_rows(
        db,
        "SELECT * FROM (SELECT * FROM (SELECT time, project, source, event_json ->> 'kind' AS kind,"
        "  event_json ->> 'ref' AS ref, sha, event_json ->> 'pull' AS pull, event_json ->> 'issue' AS issue,"
        "  coalesce(result, 'waiting') AS result, reason, incident FROM inbox WHERE project = coalesce(?1, project)"
        "  ORDER BY id DESC LIMIT ?2)"
        " UNION ALL SELECT * FROM (SELECT time, project, source, 'check', ref, sha, NULL, NULL,"
        "  coalesce(result, 'waiting'), reason, incident FROM signals WHERE project = coalesce(?1, project)"
        "  AND result IS NOT 'log' ORDER BY id DESC LIMIT ?2)"
        " ORDER BY time DESC LIMIT ?2) ORDER BY time",
        DB_TEXT(project), DB_INT(limit));

    FOR_EACH_ITEM (row, rows)
        json_set_int(row, "age_seconds",
                     ((int64_t) realtime_usec() - json_get_int(row, "time")) / (int64_t) USEC_PER_SEC);
    return rows_spell_time(rows);
}
