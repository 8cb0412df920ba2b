#include "incident/lifecycle/brakes.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "config/hours.h"

char *brakes_paused(const IncidentTxn *txn) {
    SCOPED(json_release)
    json_t *pause =
        db_row(txn->db, "SELECT person FROM pauses WHERE project IN ('', ?)", DB_TEXT(txn->incident.project));
    return pause ? xformat("paused by %s; `darn resume` goes on", json_get_label(pause, "person")) : NULL;
}

static char *outside_hours(IncidentTxn *txn, const char *holder, const char *hours) {
    txn->again_at = hours_opening(hours, realtime_usec());
    return txn->again_at ? xformat("outside the hours of %s, %s", holder, hours) : NULL;
}

/* The cap counts the last 24 hours, since a night spans two dates. */
static char *over_cap(IncidentTxn *txn, const char *what, int64_t cap) {
    const Incident *incident = &txn->incident;

    if (cap == 0 || db_number(txn->db, "SELECT 1 FROM spending WHERE incident = ? AND what = ?", DB_INT(incident->id),
                              DB_TEXT(what)))
        return NULL;
    int64_t blocking =
        db_number(txn->db,
                  "SELECT time FROM spending WHERE project = ? AND what = ? AND time > ?"
                  " ORDER BY time DESC LIMIT 1 OFFSET ?",
                  DB_TEXT(incident->project), DB_TEXT(what), DB_INT(realtime_usec() - USEC_PER_DAY), DB_INT(cap - 1));
    if (!blocking)
        return NULL;
    txn->again_at = (uint64_t) blocking + USEC_PER_DAY;
    return xformat("the daily cap of %" PRId64 " on %s is reached until %s", cap, what,
                   timestamp_text(txn->again_at).text);
}

char *brakes_on_repair(IncidentTxn *txn) {
    char *reason = brakes_paused(txn);

    if (reason || txn->incident.now.race > 0 || text_equal(txn->incident.source, "trigger"))
        return reason;
    return outside_hours(txn, txn->project->name, txn->project->active)
               ?: over_cap(txn, "incidents", txn->project->daily.incidents);
}

char *brakes_on_stage(IncidentTxn *txn, const json_t *stage) {
    return outside_hours(txn, json_get_label(stage, "name"), json_get_text(stage, "hours"));
}

char *brakes_on_unattended(IncidentTxn *txn) {
    return outside_hours(txn, txn->project->name, txn->project->active)
               ?: over_cap(txn, "promotions", txn->project->daily.promotions);
}

void brakes_spend(IncidentTxn *txn, const char *what) {
    db_run(txn->db, "INSERT OR IGNORE INTO spending (incident, what, project, time) VALUES (?, ?, ?, ?)",
           DB_INT(txn->incident.id), DB_TEXT(what), DB_TEXT(txn->incident.project), DB_INT(realtime_usec()));
}

void brakes_refund(IncidentTxn *txn, const char *what) {
    db_run(txn->db, "DELETE FROM spending WHERE incident = ? AND what = ?", DB_INT(txn->incident.id), DB_TEXT(what));
}

void brakes_pause(Db *db, const char *project, const char *person) {
    db_run(db, "INSERT OR IGNORE INTO pauses (project, person) VALUES (?, ?)", DB_TEXT(project ?: ""), DB_TEXT(person));
}

bool brakes_resume(Db *db, const char *project) {
    db_run(db, "DELETE FROM pauses WHERE project = coalesce(?, project)", DB_TEXT(project));
    return !db_number(db, "SELECT 1 FROM pauses WHERE project = ''");
}
