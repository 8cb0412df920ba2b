#include "store/intake/submissions.h"

#include "base/quantity.h"
#include "base/text.h"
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
    SCOPED(json_release)
    json_t *row = db_row(db, "UPDATE submissions SET race = NULL WHERE id = ? RETURNING name", DB_INT(id));

    return xstrdup(json_get_label(row, "name"));
}

int64_t submission_incident(Db *db, int64_t id) {
    return db_number(db, "SELECT incident FROM submissions WHERE id = ?", DB_INT(id));
}

int64_t submissions_count(Db *db, int64_t incident) {
    return db_number(db, "SELECT count(*) FROM submissions WHERE incident = ?", DB_INT(incident));
}

int64_t submissions_by_person(Db *db, const char *person, uint64_t since_usec) {
    return db_number(db, "SELECT count(*) FROM submissions WHERE time > ? AND person = ? AND profile IS NULL",
                     DB_INT(since_usec), DB_TEXT(person));
}
