#include "incident/dispatch.h"

#include <inttypes.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/remote.h"

/* Each of these is a job in which Nomad has used up its own attempts. */
#define MOST_LOSSES 3
/* An offer that no node took up for this long is made anew, with another token. */
#define OFFER_LIFETIME USEC_PER_DAY

#define FROM_DISPATCHES " FROM dispatches d JOIN assignments a ON a.id = d.assignment "

static const json_t *workers_of(const Turn *turn) {
    return json_object_get(turn->engine->config, "workers");
}

bool dispatch_applies(const Turn *turn) {
    return workers_of(turn) && !remote_obstacle(turn);
}

static json_t *offer_of(const Turn *turn) {
    return db_row(turn->db, "SELECT a.id, expires, news" FROM_DISPATCHES "WHERE incident = ? AND a.state <> 'closed'",
                  DB_INT(turn->incident.id));
}

void dispatch_withdraw(Turn *turn, const char *reason) {
    SCOPED(json_release) json_t *offer = offer_of(turn);

    if (offer)
        (void) remote_revoke(turn->db, json_get_int(offer, "id"), reason);
}

static bool losses_end(Turn *turn) {
    SCOPED(json_release)
    json_t *losses = db_rows(turn->db, "SELECT reason" FROM_DISPATCHES "WHERE incident = ? AND lost ORDER BY a.id DESC",
                             DB_INT(turn->incident.id));

    if (json_array_size(losses) < MOST_LOSSES)
        return false;
    incident_set_reason(&turn->incident, "%d dispatches gave no result; the last: %s", MOST_LOSSES,
                        json_get_label(json_array_get(losses, 0), "reason"));
    incident_enter(turn->db, &turn->incident, INCIDENT_INFRA);
    return true;
}

/* Says so if there is no room, with whatever holds up the others. */
static bool workers_are_full(Turn *turn) {
    int64_t bound = json_get_int(workers_of(turn), "concurrency");
    SCOPED(json_release)
    json_t *others =
        db_row(turn->db, "SELECT count(*) AS count, max(news) AS news" FROM_DISPATCHES "WHERE a.state <> 'closed'");
    const char *news = json_get_text(others, "news");

    if (json_get_int(others, "count") < bound)
        return false;
    incident_set_reason(&turn->incident, "workers.concurrency (%" PRId64 ") is reached%s%s", bound,
                        news ? "; ahead of it: " : "", news ?: "");
    return true;
}

bool dispatch_plan(Turn *turn) {
    SCOPED(json_release) json_t *offer = offer_of(turn);

    if (offer && (uint64_t) json_get_int(offer, "expires") <= realtime_usec()) {
        (void) remote_revoke(turn->db, json_get_int(offer, "id"), "no worker took it up");
        json_release(&offer);
    }
    if (remote_is_claimed(turn))
        return true;
    if (!offer && (losses_end(turn) || workers_are_full(turn)))
        return false;
    if (!offer) {
        int64_t assignment = remote_open(turn, OFFER_LIFETIME);
        db_run(turn->db,
               "INSERT INTO dispatches (assignment, key) VALUES (?, printf('%d-%s', ?, lower(hex(randomblob(8)))))",
               DB_INT(assignment), DB_INT(turn->incident.id));
    }
    incident_set_reason(&turn->incident, "%s", json_get_text(offer, "news") ?: "waiting for Nomad to start a worker");
    return false;
}

void dispatch_begin(Turn *turn) {
    remote_begin(turn, (uint64_t) json_get_int(workers_of(turn), "timeout"));
}

static json_t *race_row(const Turn *turn) {
    return db_row(turn->db,
                  "SELECT a.id, a.state, expires, reason" FROM_DISPATCHES "WHERE incident = ? AND race = ?"
                  " ORDER BY a.id DESC LIMIT 1",
                  DB_INT(turn->incident.id), DB_INT(turn->incident.now.race));
}

bool dispatch_follow(Turn *turn, void (*done)(Turn *turn, const JobEnd *end)) {
    SCOPED(json_release) json_t *row = race_row(turn);
    const char *late = "the worker ran past workers.timeout";
    Incident *incident = &turn->incident;

    if (!row)
        return false;
    if ((uint64_t) json_get_int(row, "expires") <= realtime_usec() &&
        !text_equal(json_get_text(row, "state"), "closed") && remote_revoke(turn->db, json_get_int(row, "id"), late)) {
        done(turn, &(JobEnd){.error = late});
        return true;
    }
    if (remote_plan(turn, done))
        return true;

    SCOPED(json_release) json_t *closed = race_row(turn);
    db_run(turn->db, "UPDATE dispatches SET lost = 1 WHERE assignment = ?", DB_INT(json_get_int(row, "id")));
    incident_set_reason(incident, "the repair was interrupted: %s", json_get_label(closed, "reason"));
    incident_enter(turn->db, incident, INCIDENT_QUEUED);
    return true;
}

void dispatch_forgive(Db *db, const Incident *incident) {
    db_run(db, "UPDATE dispatches SET lost = 0 WHERE assignment IN (SELECT id FROM assignments WHERE incident = ?)",
           DB_INT(incident->id));
}

json_t *dispatch_view(const Turn *turn) {
    return db_row(turn->db,
                  "SELECT node, job, news AS trouble" FROM_DISPATCHES "WHERE incident = ?1"
                  " AND (race = ?2 OR a.state <> 'closed' OR (race IS NULL AND ?2 = 0)) ORDER BY a.id DESC LIMIT 1",
                  DB_INT(turn->incident.id), DB_INT(turn->incident.now.race));
}
