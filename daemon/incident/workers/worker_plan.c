#include "incident/workers/worker_plan.h"

#include <inttypes.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "incident/workers/worker_calls.h"
#include "store/records/model_costs.h"
#include "store/workers/assignments.h"

/* Each of these is a job in which Nomad has used up its own attempts. */
#define MOST_LOST_DISPATCHES 3
/* Of a `pack` or `accept` job, for one attempt. */
#define MOST_JOB_STARTS 5
/* An offer that no node took up for this long is made anew, with another token. */
#define OFFER_LIFETIME USEC_PER_DAY

static const json_t *workers_of(const IncidentTxn *txn) {
    return json_object_get(txn->engine->config, "workers");
}

/* A checkout is on this host alone. */
bool worker_plan_applies(const IncidentTxn *txn) {
    return workers_of(txn) && !txn->incident.checkout;
}

void worker_plan_withdraw(IncidentTxn *txn, const char *reason) {
    SCOPED(assignment_release) Assignment offer = assignment_alive(txn->db, txn->incident.id);

    if (offer.id)
        (void) assignment_revoke(txn->db, offer.id, reason);
}

/* Says so if there is no room, with whatever holds up the others. */
static bool workers_are_full(IncidentTxn *txn) {
    int64_t bound = json_get_int(workers_of(txn), "concurrency");
    SCOPED(json_release) json_t *others = assignments_summary(txn->db);
    const char *news = json_get_text(others, "news");

    if (json_get_int(others, "count") < bound)
        return false;
    incident_set_reason(&txn->incident, "workers.concurrency (%" PRId64 ") is reached%s%s", bound,
                        news ? "; ahead of it: " : "", news ?: "");
    return true;
}

bool worker_plan_offer(IncidentTxn *txn) {
    SCOPED(assignment_release) Assignment offer = assignment_alive(txn->db, txn->incident.id);

    if (offer.id && offer.expires <= realtime_usec()) {
        (void) assignment_revoke(txn->db, offer.id, "no worker took it up");
        assignment_release(&offer);
    }
    if (offer.state == ASSIGNMENT_CLAIMED && offer.race == 0)
        return true;
    SCOPED(json_release) json_t *losses = offer.id ? NULL : dispatches_lost(txn->db, txn->incident.id);
    if (json_array_size(losses) >= MOST_LOST_DISPATCHES) {
        incident_move(txn->db, &txn->incident, EVENT_RACE_FAILED, "%d dispatches gave no result; the last: %s",
                      MOST_LOST_DISPATCHES, json_get_label(json_array_get(losses, 0), "reason"));
        return false;
    }
    if (!offer.id && workers_are_full(txn))
        return false;
    if (!offer.id)
        assignment_open(txn->db, txn->incident.id, OFFER_LIFETIME);
    incident_set_reason(&txn->incident, "%s", offer.news ?: "waiting for Nomad to start a worker");
    return false;
}

void worker_plan_begin(IncidentTxn *txn) {
    SCOPED(json_release) json_t *spec = MOVE(txn->spec);

    json_object_del(spec, "job");
    json_object_del(spec, "state");
    json_object_del(spec, "project");
    assignment_begin(txn->db, &txn->incident, spec, json_get_int(workers_of(txn), "timeout"));
    engine_wake(txn->engine);
}

static void pack_done(IncidentTxn *txn, const JobEnd *end) {
    if (end->result)
        assignment_pack(txn->db, txn->incident.id, json_get_int(end->result, "attempt"), end->result);
    else if (!end->lost)
        incident_move(txn->db, &txn->incident, EVENT_RACE_FAILED, "%s", end->error);
}

/* Asks for the `pack` job of a claimed assignment, or else for its `accept` job. */
static void job_plan(IncidentTxn *txn, const Assignment *assignment, JobDone done) {
    if (assignment->losses >= MOST_JOB_STARTS) {
        incident_move(txn->db, &txn->incident, EVENT_RACE_FAILED, "the repair was interrupted again and again");
        return;
    }
    bool packs = assignment->state == ASSIGNMENT_CLAIMED;
    SCOPED(memory_release) char *folder = attempt_folder(txn->engine->state, assignment->id, assignment->attempt);
    SCOPED(json_release) json_t *stored = assignment_job_start(txn->db, assignment->id);
    json_t *spec = txn_job(txn, packs ? "pack" : "accept", done);

    json_object_update(spec, json_object_get(stored, "spec"));
    json_set_text(spec, "folder", folder);
    json_set_int(spec, "attempt", assignment->attempt);
    if (packs) {
        json_object_set(spec, "haves", json_object_get(stored, "haves"));
        json_object_set_new(spec, "accounts", model_costs_models(txn->db, txn->incident.id));
    } else
        json_object_set(spec, "place", json_object_get(assignment->brief, "place"));
}

bool worker_plan_follow(IncidentTxn *txn, JobDone done) {
    Incident *incident = &txn->incident;
    SCOPED(assignment_release) Assignment assignment = assignment_of_race(txn->db, incident->id, incident->now.race);
    const char *late = "the worker ran past workers.timeout";

    if (!assignment.id)
        return false;
    switch (assignment.state) {
    case ASSIGNMENT_OPEN:
    case ASSIGNMENT_CLAIMED:
    case ASSIGNMENT_WORKING:
        if (assignment.expires <= realtime_usec() && assignment_revoke(txn->db, assignment.id, late)) {
            done(txn, &(JobEnd){.error = late});
            break;
        }
        txn->again_at = assignment.expires;
        if (assignment.state == ASSIGNMENT_CLAIMED)
            job_plan(txn, &assignment, pack_done);
        break;
    case ASSIGNMENT_DELIVERED:
        if (txn->may_start)
            job_plan(txn, &assignment, done);
        break;
    case ASSIGNMENT_CLOSED:
        dispatch_lose(txn->db, assignment.id);
        incident_move(txn->db, incident, EVENT_RACE_INTERRUPTED, "the repair was interrupted: %s", assignment.reason);
        break;
    }
    return true;
}

void worker_plan_sweep(const Engine *engine) {
    SCOPED(memory_release) char *folder = xformat("%s/" ATTEMPTS_FOLDER, engine->state);
    SCOPED(strings_release) Strings names = {0};

    if (access(folder, F_OK) < 0 ||
        directory_list(AT_FDCWD, folder, &names, IGNORE_ERROR("the next sweep tries again")) < 0 || names.count == 0)
        return;
    db_begin(engine->db);
    SCOPED(json_release) json_t *alive = assignments_attempts(engine->db);
    if (db_commit(engine->db, IGNORE_ERROR("the next sweep tries again")) < 0)
        return;
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        if (!json_has_string(alive, name))
            (void) tree_remove(AT_FDCWD, path, IGNORE_ERROR("the next sweep tries again"));
    }
}
