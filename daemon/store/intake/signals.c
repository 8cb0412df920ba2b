#include "store/intake/signals.h"

#include "base/fields.h"
#include "base/quantity.h"
#include "store/query.h"

/* Since it was last heard of. Alertmanager repeats itself every few hours. */
#define FIRING_MEMORY (30 * USEC_PER_DAY)

static const char *const result_names[] = {"", "stored", "duplicate", "ignored", "refused", "failed", "log", NULL};

const char *intake_result_name(IntakeResult result) {
    return result == INTAKE_PENDING ? NULL : result_names[result];
}

SignalReceipt signal_receipt(IntakeResult result, int64_t incident, const char *reason) {
    SignalReceipt receipt = {.result = result, .incident = incident};

    snprintf(receipt.reason, sizeof receipt.reason, "%s", reason);
    return receipt;
}

int64_t signal_save(Db *db, const SignalRow *signal) {
    return db_number(db,
                     "INSERT OR REPLACE INTO signals (id, time, project, source, ref, sha, log, result, reason,"
                     " incident) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                     DB_ID(signal->id), DB_INT(realtime_usec()), DB_TEXT(signal->project), DB_TEXT(signal->source),
                     DB_TEXT(signal->ref), DB_TEXT(signal->sha), DB_TEXT(signal->log),
                     DB_TEXT(intake_result_name(signal->result)), DB_TEXT(signal->reason ?: ""),
                     DB_ID(signal->incident));
}

json_t *signal_requests(Db *db, const char *project) {
    return db_rows(db, "SELECT id, source, ref FROM signals WHERE result IS NULL AND project = ? ORDER BY id",
                   DB_TEXT(project));
}

void signal_request_end(Db *db, int64_t id, IntakeResult result, const char *reason) {
    db_run(db, "UPDATE signals SET result = ?, reason = ? WHERE id = ?", DB_TEXT(intake_result_name(result)),
           DB_TEXT(reason), DB_INT(id));
}

SignalReceipt signal_request_receipt(Db *db, int64_t id) {
    SCOPED(json_release)
    json_t *row = db_row(db, "SELECT result, reason, incident FROM signals WHERE id = ?", DB_INT(id));

    return signal_receipt(enum_from_name(result_names, json_get_label(row, "result")), json_get_int(row, "incident"),
                          json_get_label(row, "reason"));
}

bool firing_note(Db *db, const char *project, const char *key) {
    return db_number(db,
                     "INSERT INTO firings (project, key, time) VALUES (?1, ?2, ?3)"
                     " ON CONFLICT DO UPDATE SET time = ?3, repeats = repeats + 1 RETURNING repeats = 0",
                     DB_TEXT(project), DB_TEXT(key), DB_INT(realtime_usec()));
}

void firings_expire(Db *db) {
    db_run(db, "DELETE FROM firings WHERE time < ?", DB_INT(realtime_usec() - FIRING_MEMORY));
}
