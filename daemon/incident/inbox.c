#include "incident/inbox.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"

#define MOST_PENDING 10000

static bool queue_is_full(Db *db, const char *project) {
    /* Counting takes time, so it is done only once the ids are far enough apart. */
    return db_number(db,
                     "SELECT (SELECT max(id) FROM inbox) - min(id) + 1 FROM inbox WHERE project = ? AND result IS NULL",
                     DB_TEXT(project)) >= MOST_PENDING &&
           db_number(db, "SELECT count(*) FROM inbox WHERE project = ? AND result IS NULL", DB_TEXT(project)) >=
               MOST_PENDING;
}

int inbox_store(Engine *engine, const Signal *signal, SignalReceipt *ret_receipt, Error *err) {
    const char *key = json_get_text(signal->event, "key");
    Db *db = engine->db;

    *ret_receipt = (SignalReceipt){key ? "stored" : "ignored", json_get_label(signal->event, "reason"), 0};
    if (key && queue_is_full(db, signal->project))
        return error_set(err, -EBUSY, "the queue is full: %d events wait for the forge's API", MOST_PENDING);
    if (!db_number(db,
                   "INSERT OR IGNORE INTO inbox (time, project, source, key, sha, event_json, result, reason)"
                   " VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
                   DB_INT(realtime_usec()), DB_TEXT(signal->project), DB_TEXT(signal->source), DB_TEXT(key),
                   DB_TEXT(json_get_text(signal->event, "sha")), DB_JSON(signal->event),
                   DB_TEXT(key ? NULL : "ignored"), DB_TEXT(ret_receipt->reason)))
        ret_receipt->result = "duplicate";
    return 0;
}
