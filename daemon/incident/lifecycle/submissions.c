#include "incident/lifecycle/submissions.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/intake.h"
#include "incident/lifecycle/submission_verify.h"
#include "stages/race/submitted.h"
#include "store/schema.h"

#define MOST_PER_INCIDENT 16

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

static int incident_find(Engine *engine, const Submission *submission, int64_t earlier, int64_t *ret_id, Error *err) {
    Signal signal = {.kind = SIGNAL_CHECK,
                     .project = submission->project,
                     .source = SUBMITTED_SOURCE,
                     .ref = submission->ref,
                     .sha = submission->base};

    *ret_id =
        submission->incident ?: db_number(engine->db, "SELECT incident FROM submissions WHERE id = ?", DB_INT(earlier));
    return *ret_id ? 0 : intake_open_as(engine, &signal, submission->key, ret_id, err);
}

static int64_t row_insert(Db *db, const Submission *submission, int64_t incident) {
    const char *author = submission->profile ?: text_is_name(submission->person) ? submission->person : "user";
    int64_t id =
        db_number(db,
                  "INSERT INTO submissions (time, incident, profile, person, title, key, files_json)"
                  " VALUES (?, ?, ?, ?, ?, ?, ?) RETURNING id",
                  DB_INT(realtime_usec()), DB_INT(incident), DB_TEXT(submission->profile), DB_TEXT(submission->person),
                  DB_TEXT(submission->title), DB_TEXT(submission->key), DB_JSON(submission->files));

    db_run(db, "UPDATE submissions SET name = ? || '" SUBMITTED_MARK "' || id WHERE id = ?", DB_TEXT(author),
           DB_INT(id));
    return id;
}

int submission_store(Engine *engine, const Submission *submission, int64_t *ret_id, Error *err) {
    SCOPED(incident_release) Incident incident = {0};
    Db *db = engine->db;
    int64_t id = 0;

    (void) submission_stands(db, submission->key, ret_id);
    int r = incident_find(engine, submission, *ret_id, &id, err);
    if (r < 0 || !incident_load(db, id, &incident))
        return r;
    bool reopens = incident.now.state == INCIDENT_UNFIXED ||
                   (incident.now.state == INCIDENT_INFRA && incident_is_change(&incident) && !incident.now.candidate);
    if (!reopens && !incident_is_open(&incident))
        return error_set(err, -EALREADY, "incident %" PRId64 " is %s; only one that is open or unfixed takes a patch",
                         id, incident_state_name(incident.now.state));
    if (!*ret_id &&
        db_number(db, "SELECT count(*) FROM submissions WHERE incident = ?", DB_INT(id)) >= MOST_PER_INCIDENT)
        return error_set(err, -EALREADY, "incident %" PRId64 " has %d submitted patches, which is the limit", id,
                         MOST_PER_INCIDENT);

    *ret_id = *ret_id ?: row_insert(db, submission, id);
    SCOPED(json_release)
    json_t *row = db_row(db, "UPDATE submissions SET race = NULL WHERE id = ? RETURNING name", DB_INT(*ret_id));
    incident_note(db, &incident, "%s%s submitted %s%s%s", submission->profile ? "the profile " : "",
                  submission->profile ?: submission->person, json_get_label(row, "name"),
                  *submission->title ? ": " : "", submission->title);
    if (reopens)
        submission_verify_begin(db, &incident);
    (void) incident_save(db, &incident);
    engine_wake(engine);
    return 0;
}
