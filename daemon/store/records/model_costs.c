#include "store/records/model_costs.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "store/intake/pulls.h"
#include "store/query.h"

#define BREAKER_PERIOD USEC_PER_HOUR
/* Counts come from a model's reply. This keeps their sums from overflowing. */
#define LARGEST_AMOUNT INT64_C(1000000000000)

static int64_t amount_of(const json_t *event, const char *key) {
    int64_t amount = json_get_int(event, key);
    return amount < 0 ? 0 : amount > LARGEST_AMOUNT ? LARGEST_AMOUNT : amount;
}

void model_costs_spend(Db *db, const Incident *incident, const json_t *event) {
    const char *model = json_get_label(event, "model");
    uint64_t now = realtime_usec();

    db_run(db, "INSERT INTO charges (incident, model, time, tokens, micros, turns) VALUES (?, ?, ?, ?, ?, ?)",
           DB_INT(incident->id), DB_TEXT(model), DB_INT(now), DB_INT(amount_of(event, "tokens")),
           DB_INT(amount_of(event, "micros")), DB_INT(amount_of(event, "turns")));
    /* An answer within the period was asked for before the trouble began, and proves nothing. */
    if (amount_of(event, "tokens") > 0)
        db_run(
            db,
            "UPDATE alerts SET closed = ?1 WHERE kind = 'breaker' AND subject = ?2 AND closed IS NULL AND until <= ?1",
            DB_INT(now), DB_TEXT(model));
}

void model_costs_trip(Db *db, const Incident *incident, const json_t *event) {
    const char *model = json_get_label(event, "model"), *reason = json_get_label(event, "reason");
    uint64_t now = realtime_usec();

    if (db_number(db,
                  "UPDATE alerts SET until = ?, text = substr(?, 1, 500) WHERE kind = 'breaker' AND subject = ?"
                  " AND closed IS NULL RETURNING 1",
                  DB_INT(now + BREAKER_PERIOD), DB_TEXT(reason), DB_TEXT(model)))
        return;
    db_run(db,
           "INSERT INTO alerts (time, kind, subject, incident, text, until)"
           " VALUES (?, 'breaker', ?, ?, substr(?, 1, 500), ?)",
           DB_INT(now), DB_TEXT(model), DB_INT(incident->id), DB_TEXT(reason), DB_INT(now + BREAKER_PERIOD));
    log_about(LOG_WARNING,
              &(LogFields){.message_id = LOG_ID_ALERT, .project = incident->project, .incident = incident->id},
              "the breaker of the model '%s' is open for %s, or until `darn resume`: %.500s", model,
              duration_text(BREAKER_PERIOD).text, reason);
}

int64_t model_costs_resume(Db *db) {
    SCOPED(json_release)
    json_t *closed = db_rows(db, "UPDATE alerts SET closed = ? WHERE kind = 'breaker' AND closed IS NULL RETURNING id",
                             DB_INT(realtime_usec()));
    return (int64_t) json_array_size(closed);
}

#define SELECT_SPENT                                                                                                   \
    "SELECT coalesce(sum(tokens), 0) AS tokens, coalesce(sum(micros), 0) AS micros, coalesce(sum(turns), 0) AS turns"  \
    " FROM charges WHERE "

/* A day is the last 24 hours, since a night spans two dates. */
json_t *model_costs_models(Db *db, int64_t incident) {
    uint64_t now = realtime_usec(), day_ago = now - USEC_PER_DAY;
    SCOPED(json_release)
    json_t *rows = db_rows(
        db,
        SQL_CHAIN "SELECT model FROM charges WHERE time > ?2 UNION SELECT model FROM charges WHERE incident IN chain"
                  " UNION SELECT subject FROM alerts WHERE kind = 'breaker' AND closed IS NULL",
        DB_INT(incident), DB_INT(day_ago));
    json_t *accounts = json_object();

    FOR_EACH_ITEM (row, rows) {
        const char *model = json_get_label(row, "model");
        json_t *today = db_row(db, SELECT_SPENT "model = ? AND time > ?", DB_TEXT(model), DB_INT(day_ago));
        json_t *own = incident ? db_row(db, SQL_CHAIN SELECT_SPENT "incident IN chain AND model = ?2", DB_INT(incident),
                                        DB_TEXT(model))
                               : NULL;
        SCOPED(json_release)
        json_t *breaker = db_row(
            db, "SELECT text FROM alerts WHERE kind = 'breaker' AND subject = ? AND closed IS NULL AND until > ?",
            DB_TEXT(model), DB_INT(now));
        json_object_set_new(accounts, model,
                            json_pack("{s:o*, s:O?, s:o*}", "spent_today", today, "breaker",
                                      json_object_get(breaker, "text"), "spent_incident", own));
    }
    return accounts;
}

char *model_costs_path(const char *state) {
    return xformat("%s/ledger.json", state);
}

void model_costs_publish(Db *db, const char *state) {
    SCOPED(memory_release) char *path = model_costs_path(state);
    SCOPED(json_release) json_t *accounts = model_costs_models(db, 0);

    if (json_object_size(accounts) == 0)
        (void) unlink(path);
    else
        (void) LOG_FAILURE("running repairs cannot learn what the others spend", json_file_replace, AT_FDCWD, path,
                           accounts, 0600);
}
