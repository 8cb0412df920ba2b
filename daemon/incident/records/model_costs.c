#include "incident/records/model_costs.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "incident/lifecycle/pulls.h"

#define BREAKER_PERIOD USEC_PER_HOUR
/* Counts come from a model's reply. This keeps their sums from overflowing. */
#define LARGEST_AMOUNT INT64_C(1000000000000)

static int64_t amount_of(const json_t *event, const char *key) {
    int64_t amount = json_get_int(event, key);
    return amount < 0 ? 0 : amount > LARGEST_AMOUNT ? LARGEST_AMOUNT : amount;
}

void model_costs_spend(IncidentTxn *txn, const json_t *event) {
    const char *model = json_get_label(event, "model");
    uint64_t now = realtime_usec();

    db_run(txn->db, "INSERT INTO charges (incident, model, time, tokens, micros, turns) VALUES (?, ?, ?, ?, ?, ?)",
           DB_INT(txn->incident.id), DB_TEXT(model), DB_INT(now), DB_INT(amount_of(event, "tokens")),
           DB_INT(amount_of(event, "micros")), DB_INT(amount_of(event, "turns")));
    /* An answer within the period was asked for before the trouble began, and proves nothing. */
    if (amount_of(event, "tokens") > 0)
        db_run(
            txn->db,
            "UPDATE alerts SET closed = ?1 WHERE kind = 'breaker' AND subject = ?2 AND closed IS NULL AND until <= ?1",
            DB_INT(now), DB_TEXT(model));
}

void model_costs_trip(IncidentTxn *txn, const json_t *event) {
    const char *model = json_get_label(event, "model"), *reason = json_get_label(event, "reason");
    uint64_t now = realtime_usec();

    if (db_number(txn->db,
                  "UPDATE alerts SET until = ?, text = substr(?, 1, 500) WHERE kind = 'breaker' AND subject = ?"
                  " AND closed IS NULL RETURNING 1",
                  DB_INT(now + BREAKER_PERIOD), DB_TEXT(reason), DB_TEXT(model)))
        return;
    db_run(txn->db,
           "INSERT INTO alerts (time, kind, subject, incident, text, until)"
           " VALUES (?, 'breaker', ?, ?, substr(?, 1, 500), ?)",
           DB_INT(now), DB_TEXT(model), DB_INT(txn->incident.id), DB_TEXT(reason), DB_INT(now + BREAKER_PERIOD));
    log_about(LOG_WARNING,
              &(LogFields){.message_id = LOG_ID_ALERT, .project = txn->incident.project, .incident = txn->incident.id},
              "the breaker of the model '%s' is open for %s, or until `darn resume`: %.500s", model,
              duration_text(BREAKER_PERIOD).text, reason);
}

int64_t model_costs_resume(Db *db) {
    SCOPED(json_release)
    json_t *closed = db_rows(db, "UPDATE alerts SET closed = ? WHERE kind = 'breaker' AND closed IS NULL RETURNING id",
                             DB_INT(realtime_usec()));
    return (int64_t) json_array_size(closed);
}

/* A day is the last 24 hours, since a night spans two dates. */
static json_t *model_account(Db *db, const char *model) {
    uint64_t now = realtime_usec();
    json_t *today = db_row(db,
                           "SELECT coalesce(sum(tokens), 0) AS tokens, coalesce(sum(micros), 0) AS micros,"
                           " coalesce(sum(turns), 0) AS turns FROM charges WHERE model = ? AND time > ?",
                           DB_TEXT(model), DB_INT(now - USEC_PER_DAY));
    SCOPED(json_release)
    json_t *breaker =
        db_row(db, "SELECT text FROM alerts WHERE kind = 'breaker' AND subject = ? AND closed IS NULL AND until > ?",
               DB_TEXT(model), DB_INT(now));

    return json_pack("{s:o*, s:O?}", "spent_today", today, "breaker", json_object_get(breaker, "text"));
}

/* Of every model that was charged for within a day, or in this incident's chain, or that has an alert. */
static json_t *accounts_list(Db *db, int64_t incident) {
    SCOPED(json_release)
    json_t *rows = db_rows(
        db,
        SQL_CHAIN "SELECT model FROM charges WHERE time > ?2 UNION SELECT model FROM charges WHERE incident IN chain"
                  " UNION SELECT subject FROM alerts WHERE kind = 'breaker' AND closed IS NULL",
        DB_INT(incident), DB_INT(realtime_usec() - USEC_PER_DAY));
    json_t *accounts = json_object();

    FOR_EACH_ITEM (row, rows)
        json_object_set_new(accounts, json_get_label(row, "model"), model_account(db, json_get_label(row, "model")));
    return accounts;
}

json_t *model_costs_models(const IncidentTxn *txn) {
    json_t *accounts = accounts_list(txn->db, txn->incident.id), *account;
    const char *model;

    json_object_foreach (accounts, model, account)
        json_object_set_new(
            account, "spent_incident",
            db_row(txn->db,
                   SQL_CHAIN "SELECT coalesce(sum(tokens), 0) AS tokens, coalesce(sum(micros), 0) AS micros,"
                             " coalesce(sum(turns), 0) AS turns FROM charges WHERE incident IN chain AND model = ?2",
                   DB_INT(txn->incident.id), DB_TEXT(model)));
    return accounts;
}

json_t *model_costs_alerts(Db *db) {
    json_t *alerts = db_rows(
        db, "SELECT id, time, kind, subject, incident, text, until FROM alerts WHERE closed IS NULL ORDER BY +id");

    FOR_EACH_ITEM (alert, alerts) {
        uint64_t until = (uint64_t) json_get_int(alert, "until");
        json_set_text(alert, "time", timestamp_text((uint64_t) json_get_int(alert, "time")).text);
        json_set_text(alert, "until", until > realtime_usec() ? timestamp_text(until).text : NULL);
    }
    return alerts;
}

char *model_costs_path(const char *state) {
    return xformat("%s/ledger.json", state);
}

void model_costs_publish(const Engine *engine) {
    SCOPED(memory_release) char *path = model_costs_path(engine->state);
    SCOPED(json_release) json_t *accounts = accounts_list(engine->db, 0);
    SCOPED(buffer_release) Buffer text = {0};
    Error err = {0};

    if (json_object_size(accounts) == 0) {
        (void) unlink(path);
        return;
    }
    json_append_line(&text, accounts);
    if (file_replace(AT_FDCWD, path, text.data, text.size, 0600, &err) < 0)
        log_warning("running repairs cannot learn what the others spend: %s", err.message);
}
