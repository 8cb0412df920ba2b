#include "store/intake/submissions.h"

#include "base/quantity.h"
#include "base/text.h"
#include "store/query.h"
#include "store/schema.h"

#define SELECT_SUBMISSION                                                                                              \
    "SELECT s.id, incident, name AS candidate, profile, person, title,"                                                \
    " iif(s.race IS NOT i.race AND " SQL_IS_OPEN ", 'pending', 'done') AS state,"                                      \
    " CASE WHEN s.race = i.race THEN verdict WHEN NOT " SQL_IS_OPEN " THEN 'cancelled' END AS verdict,"                \
    " CASE WHEN s.race = i.race THEN s.reason WHEN " SQL_IS_OPEN " THEN ''"                                            \
    "  ELSE 'the incident ended ' || state || ' first' END AS reason"                                                  \
    " FROM submissions s JOIN incidents i ON i.id = incident "

json_t *submission_view(Db *db, int64_t id) {
    return db_row(db, SELECT_SUBMISSION "WHERE s.id = ?", DB_INT(id));
}

json_t *submissions_view(Db *db, int64_t incident) {
    return db_rows(db, SELECT_SUBMISSION "WHERE incident = ? ORDER BY s.id", DB_INT(incident));
}

bool submission_stands(Db *db, const char *key, int64_t *ret_id) {
    SCOPED(json_release) json_t *row = db_row(db, SELECT_SUBMISSION "WHERE key = ?", DB_TEXT(key));

    *ret_id = json_get_int(row, "id");
    return row && !text_equal(json_get_text(row, "verdict"), "error");
}

int64_t submission_insert(Db *db, const Submission *submission, int64_t incident, const char *prefix) {
    int64_t id =
        db_number(db,
                  "INSERT INTO submissions (time, incident, profile, person, title, key, files_json)"
                  " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
                  DB_INT(realtime_usec()), DB_INT(incident), DB_TEXT(submission->profile), DB_TEXT(submission->person),
                  DB_TEXT(submission->title), DB_TEXT(submission->key), DB_JSON(submission->files));

    db_run(db, "UPDATE submissions SET name = ? || id WHERE id = ?", DB_TEXT(prefix), DB_INT(id));
    return id;
}

char *submission_requeue(Db *db, int64_t id) {
    return db_text(db, "UPDATE submissions SET race = NULL WHERE id = ? RETURNING name", DB_INT(id)) ?: xstrdup("");
}

int64_t submission_incident(Db *db, int64_t id) {
    return db_number(db, "SELECT incident FROM submissions WHERE id = ?", DB_INT(id));
}

#define SELECT_STORED "SELECT id, name, profile, tries, verdict, reason FROM submissions "

/* Takes over the row, which may be NULL. */
static StoredSubmission submission_of(json_t *row) {
    return ROW_READ(StoredSubmission, row, FIELD(StoredSubmission, id), FIELD_LABEL(StoredSubmission, name),
                    FIELD(StoredSubmission, profile), FIELD(StoredSubmission, tries),
                    FIELD_LABEL(StoredSubmission, verdict), FIELD_LABEL(StoredSubmission, reason));
}

StoredSubmission submission_pending(Db *db, const Incident *incident) {
    return submission_of(db_row(db,
                                SELECT_STORED "WHERE incident = ? AND race IS NOT ? ORDER BY tries DESC, id LIMIT 1",
                                DB_INT(incident->id), DB_INT(incident->now.race)));
}

StoredSubmission submission_newest(Db *db, int64_t incident) {
    return submission_of(db_row(db, SELECT_STORED "WHERE incident = ? ORDER BY id DESC LIMIT 1", DB_INT(incident)));
}

json_t *submission_try(Db *db, int64_t id) {
    return db_row(db, "UPDATE submissions SET tries = tries + 1 WHERE id = ? RETURNING name, files_json", DB_INT(id));
}

void submission_set_verdict(Db *db, const Incident *incident, const StoredSubmission *submission, const char *verdict,
                            const char *reason, const char *digest) {
    db_run(db,
           "UPDATE submissions SET race = ?, tries = 0, verdict = ?, reason = ?, digest = coalesce(digest, ?)"
           " WHERE id = ?",
           DB_INT(incident->now.race), DB_TEXT(verdict), DB_TEXT(reason), DB_TEXT(digest), DB_INT(submission->id));
    incident_note(db, incident, "the patch %s: %s%s%s", submission->name, verdict, *reason ? ": " : "", reason);
}

int64_t submissions_count(Db *db, int64_t incident) {
    return db_number(db, "SELECT count(*) FROM submissions WHERE incident = ?", DB_INT(incident));
}

int64_t submissions_by_person(Db *db, const char *person, uint64_t since_usec) {
    return db_number(db, "SELECT count(*) FROM submissions WHERE time > ? AND person = ? AND profile IS NULL",
                     DB_INT(since_usec), DB_TEXT(person));
}
