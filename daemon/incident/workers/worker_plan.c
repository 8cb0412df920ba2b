#include "incident/workers/worker_plan.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/workers/remote.h"

/* Each of these is a job in which Nomad has used up its own attempts. */
#define MOST_LOSSES 3
/* An offer that no node took up for this long is made anew, with another token. */
#define OFFER_LIFETIME USEC_PER_DAY

#define FROM_DISPATCHES " FROM dispatches d JOIN assignments a ON a.id = d.assignment "

static const json_t *workers_of(const IncidentTxn *txn) {
    return json_object_get(txn->engine->config, "workers");
}

bool worker_plan_applies(const IncidentTxn *txn) {
    return workers_of(txn) && !remote_obstacle(txn);
}

static json_t *offer_of(const IncidentTxn *txn) {
    return db_row(txn->db, "SELECT a.id, expires, news" FROM_DISPATCHES "WHERE incident = ? AND a.state <> 'closed'",
                  DB_INT(txn->incident.id));
}

void worker_plan_withdraw(IncidentTxn *txn, const char *reason) {
    SCOPED(json_release) json_t *offer = offer_of(txn);

    if (offer)
        (void) remote_revoke(txn->db, json_get_int(offer, "id"), reason);
}

static bool losses_end(IncidentTxn *txn) {
    SCOPED(json_release)
    json_t *losses = db_rows(txn->db, "SELECT reason" FROM_DISPATCHES "WHERE incident = ? AND lost ORDER BY a.id DESC",
                             DB_INT(txn->incident.id));

    if (json_array_size(losses) < MOST_LOSSES)
        return false;
    incident_set_reason(&txn->incident, "%d dispatches gave no result; the last: %s", MOST_LOSSES,
                        json_get_label(json_array_get(losses, 0), "reason"));
    incident_apply(txn->db, &txn->incident, EVENT_RACE_FAILED);
    return true;
}

/* Says so if there is no room, with whatever holds up the others. */
static bool workers_are_full(IncidentTxn *txn) {
    int64_t bound = json_get_int(workers_of(txn), "concurrency");
    SCOPED(json_release)
    json_t *others =
        db_row(txn->db, "SELECT count(*) AS count, max(news) AS news" FROM_DISPATCHES "WHERE a.state <> 'closed'");
    const char *news = json_get_text(others, "news");

    if (json_get_int(others, "count") < bound)
        return false;
    incident_set_reason(&txn->incident, "workers.concurrency (%" PRId64 ") is reached%s%s", bound,
                        news ? "; ahead of it: " : "", news ?: "");
    return true;
}

bool worker_plan_offer(IncidentTxn *txn) {
    SCOPED(json_release) json_t *offer = offer_of(txn);

    if (offer && (uint64_t) json_get_int(offer, "expires") <= realtime_usec()) {
        (void) remote_revoke(txn->db, json_get_int(offer, "id"), "no worker took it up");
        json_release(&offer);
    }
    if (remote_is_claimed(txn))
        return true;
    if (!offer && (losses_end(txn) || workers_are_full(txn)))
        return false;
    if (!offer) {
        int64_t assignment = remote_open(txn, OFFER_LIFETIME);
        db_run(txn->db,
               "INSERT INTO dispatches (assignment, key) VALUES (?, printf('%d-%s', ?, lower(hex(randomblob(8)))))",
               DB_INT(assignment), DB_INT(txn->incident.id));
    }
    incident_set_reason(&txn->incident, "%s", json_get_text(offer, "news") ?: "waiting for Nomad to start a worker");
    return false;
}

void worker_plan_begin(IncidentTxn *txn) {
    remote_begin(txn, (uint64_t) json_get_int(workers_of(txn), "timeout"));
}

static json_t *race_row(const IncidentTxn *txn) {
    return db_row(txn->db,
                  "SELECT a.id, a.state, expires, reason" FROM_DISPATCHES "WHERE incident = ? AND race = ?"
                  " ORDER BY a.id DESC LIMIT 1",
                  DB_INT(txn->incident.id), DB_INT(txn->incident.now.race));
}

bool worker_plan_follow(IncidentTxn *txn, void (*done)(IncidentTxn *txn, const JobEnd *end)) {
    SCOPED(json_release) json_t *row = race_row(txn);
    const char *late = "the worker ran past workers.timeout";
    Incident *incident = &txn->incident;

    if (!row)
        return false;
    if ((uint64_t) json_get_int(row, "expires") <= realtime_usec() &&
        !text_equal(json_get_text(row, "state"), "closed") && remote_revoke(txn->db, json_get_int(row, "id"), late)) {
        done(txn, &(JobEnd){.error = late});
        return true;
    }
    if (remote_plan(txn, done))
        return true;

    SCOPED(json_release) json_t *closed = race_row(txn);
    db_run(txn->db, "UPDATE dispatches SET lost = 1 WHERE assignment = ?", DB_INT(json_get_int(row, "id")));
    incident_set_reason(incident, "the repair was interrupted: %s", json_get_label(closed, "reason"));
    incident_apply(txn->db, incident, EVENT_RACE_INTERRUPTED);
    return true;
}

json_t *worker_plan_view(const IncidentTxn *txn) {
    return db_row(txn->db,
                  "SELECT node, job, news AS trouble" FROM_DISPATCHES "WHERE incident = ?1"
                  " AND (race = ?2 OR a.state <> 'closed' OR (race IS NULL AND ?2 = 0)) ORDER BY a.id DESC LIMIT 1",
                  DB_INT(txn->incident.id), DB_INT(txn->incident.now.race));
}
