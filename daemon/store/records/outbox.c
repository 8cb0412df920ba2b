#include "store/records/outbox.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "store/query.h"
#include "store/schema.h"

/* Between two writes to one comment. It doubles with each failure, up to about an hour. */
#define PAUSE USEC_PER_SEC
#define MOST_DOUBLINGS 12

/* A request of a job that was killed may still be on its way, hence the pause. The configuration decides part of
 * what a comment says, so those of open incidents are looked at again. */
void outbox_reconsider(Db *db) {
    db_run(db, "UPDATE outbox SET due = ? WHERE tries > 0", DB_INT(realtime_usec() + PAUSE));
    db_run(db, "INSERT INTO outbox_touch SELECT id FROM incidents WHERE " SQL_IS_OPEN);
}

bool outbox_next(Db *db, const char *project, OutboxRow *ret_row) {
    json_t *row =
        db_row(db,
               "SELECT *, max(due, (SELECT max(rests) FROM outbox WHERE project = ?1 AND changes > 0)) AS ready"
               " FROM outbox WHERE project = ?1 AND changes > 0 ORDER BY due, id LIMIT 1",
               DB_TEXT(project));
    *ret_row =
        ROW_READ(OutboxRow, row, FIELD(OutboxRow, id), FIELD(OutboxRow, number), FIELD(OutboxRow, incident),
                 FIELD(OutboxRow, changes), FIELD(OutboxRow, comment), FIELD(OutboxRow, tries),
                 FIELD_LABEL(OutboxRow, project), FIELD_LABEL(OutboxRow, thread), FIELD(OutboxRow, error),
                 FIELD(OutboxRow, asked), FIELD(OutboxRow, ready), FIELD(OutboxRow, facts), FIELD(OutboxRow, notice));
    return row != NULL;
}

void outbox_skip(Db *db, const OutboxRow *row) {
    db_run(db, "UPDATE outbox SET changes = 0 WHERE id = ?", DB_INT(row->id));
}

static uint64_t retry_time(const OutboxRow *row) {
    return realtime_usec() + backoff_usec(PAUSE, row->tries, MOST_DOUBLINGS);
}

void outbox_try(Db *db, const OutboxRow *row, const json_t *facts) {
    db_run(
        db,
        "UPDATE outbox SET tries = tries + 1, due = ?, body = NULL, offer = iif(offer = ?, offer, NULL) WHERE id = ?",
        DB_INT(retry_time(row)), DB_TEXT(json_get_text(facts, "offer")), DB_INT(row->id));
}

void outbox_store_comment(Db *db, const OutboxRow *row, const json_t *facts, const json_t *event) {
    const char *offer = json_get_bool(event, "exact") ? json_get_text(facts, "offer") : NULL;

    db_run(db,
           "UPDATE outbox SET comment = ?1, url = nullif(?2, ''), body = ?3, offer = ?4,"
           " asked = asked AND ?1 IS NULL, offered = iif(offer = ?4 AND comment = ?1, offered, ?5),"
           " offered_first = iif(offer = ?4 AND comment = ?1, offered_first, ?6) WHERE id = ?7",
           DB_ID(json_get_int(event, "id")), DB_TEXT(json_get_label(event, "url")),
           DB_TEXT(json_get_text(event, "body")), DB_TEXT(offer), DB_INT(json_get_int(event, "time")),
           DB_INT(json_get_bool(event, "created")), DB_INT(row->id));
}

void outbox_store_end(Db *db, const OutboxRow *row, const json_t *facts, const json_t *result, const char *error) {
    const char *failure = result ? json_get_text(result, "error") : error ?: "the job was lost";
    const char *trouble = failure ?: json_get_text(result, "warning");
    uint64_t now = realtime_usec(), wait = (uint64_t) json_get_int(result, "wait");
    uint64_t due = failure ? retry_time(row) : json_get_bool(result, "wrote") ? now + PAUSE : 0;

    if (trouble && !text_equal(trouble, row->error))
        log_warning("%s: %s %" PRId64 ": %s", row->project, row->thread, row->number, trouble);
    db_run(db,
           "UPDATE outbox SET error = ?, due = ?, rests = ?, body = coalesce(?, body), status = coalesce(?, status)"
           " WHERE id = ?",
           DB_TEXT(trouble), DB_INT(due), DB_INT(wait ? now + wait : 0), DB_TEXT(json_get_text(result, "body")),
           DB_TEXT(json_get_text(result, "status")), DB_INT(row->id));
    if (!failure)
        db_run(db, "UPDATE outbox SET changes = changes - ?, facts_json = ?, tries = 0 WHERE id = ?",
               DB_INT(row->changes), DB_JSON(facts), DB_INT(row->id));
}

json_t *outbox_view(Db *db, const Incident *incident) {
    int64_t pull = json_get_int(incident->pull, "number"), issue = json_get_int(incident->issue, "number");
    SCOPED(json_release)
    json_t *row = db_row(db,
                         "SELECT url, changes, error, tries, max(due, rests) AS due FROM outbox"
                         " WHERE project = ? AND thread = ? AND number = ?",
                         DB_TEXT(incident->project), DB_TEXT(pull ? "pull" : "issue"), DB_INT(pull ?: issue));
    const char *error = json_get_text(row, "error");
    bool retries = error && json_get_int(row, "tries") > 0;

    if (!row)
        return NULL;
    return json_pack("{s:s?, s:b, s:s?, s:I, s:s?}", "url", json_get_text(row, "url"), "pending",
                     json_get_int(row, "changes") > 0, "error", error, "tries", (json_int_t) json_get_int(row, "tries"),
                     "next_try", retries ? timestamp_text((uint64_t) json_get_int(row, "due")).text : NULL);
}

/* The patch on offer, or else the smallest that the guard refused, as a suggestion. */
static json_t *fix_of(Db *db, const Incident *incident) {
    if (incident->now.state <= INCIDENT_REPAIRING)
        return NULL;
    return db_row(db,
                  "SELECT fixer, verdict, reason, digest, base, flags_json, flag_reasons_json, added, removed, patch,"
                  " json_object('left', json_extract(details_json, '$.left')) AS details_json"
                  " FROM candidates WHERE incident = ? AND race = ? AND spent IS NULL"
                  " AND (id = ? OR ? AND verdict = 'refused') AND patch <> '' ORDER BY added + removed, id LIMIT 1",
                  DB_INT(incident->id), DB_INT(incident->now.race), DB_INT(incident->now.candidate),
                  DB_INT(incident->now.state == INCIDENT_UNFIXED));
}

json_t *outbox_stored_facts(Db *db, const Incident *incident) {
    json_t *facts = json_object();

    json_object_set_new(facts, "fix", fix_of(db, incident));
    json_object_set_new(facts, "candidates",
                        db_rows(db,
                                "SELECT fixer, verdict, reason, flags_json, added, removed FROM candidates"
                                " WHERE incident = ? AND race = ? ORDER BY rank IS NULL, rank, id",
                                DB_INT(incident->id), DB_INT(incident->now.race)));
    if (incident_is_open(incident) || incident->now.state == INCIDENT_VERIFIED)
        json_object_update_new(
            facts, db_row(db,
                          "SELECT json_remove(measure_json, '$.age_seconds') AS staleness_json FROM staleness"
                          " WHERE incident = ? ORDER BY id DESC LIMIT 1",
                          DB_INT(incident->id)));
    if (incident->now.state == INCIDENT_SUPERSEDED)
        json_object_set_new(facts, "group",
                            db_row(db, "SELECT id, ref, state FROM incidents WHERE id = ?", DB_INT(incident->group)));
    return facts;
}
