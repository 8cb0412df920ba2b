#include "incident/workers/remote.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/workers/worker_calls.h"
#include "store/hash.h"
#include "store/records/model_costs.h"

#define TOKEN_PREFIX "job_"
#define MOST_LOSSES 5

const char *remote_obstacle(const IncidentTxn *txn) {
    return txn->incident.checkout ? "it is about a checkout on this host" : NULL;
}

static json_t *assignment_alive(const IncidentTxn *txn) {
    return db_row(txn->db, "SELECT * FROM assignments WHERE incident = ? AND state <> 'closed'",
                  DB_INT(txn->incident.id));
}

int64_t remote_open(IncidentTxn *txn, uint64_t lifetime_usec) {
    uint64_t now = realtime_usec();

    db_run(txn->db,
           "UPDATE assignments SET state = 'closed', reason = 'another took its place', spec_json = NULL"
           " WHERE incident = ? AND state <> 'closed'",
           DB_INT(txn->incident.id));
    return db_number(txn->db, "INSERT INTO assignments (incident, created, expires) VALUES (?, ?, ?) RETURNING id",
                     DB_INT(txn->incident.id), DB_INT(now), DB_INT(now + lifetime_usec));
}

bool remote_is_claimed(const IncidentTxn *txn) {
    return db_number(txn->db, "SELECT 1 FROM assignments WHERE incident = ? AND state = 'claimed' AND race IS NULL",
                     DB_INT(txn->incident.id));
}

void remote_begin(IncidentTxn *txn, uint64_t lifetime_usec) {
    SCOPED(json_release) json_t *spec = MOVE(txn->spec);

    json_object_del(spec, "job");
    json_object_del(spec, "state");
    json_object_del(spec, "project");
    db_run(txn->db,
           "UPDATE assignments SET race = ?, spec_json = ?, expires = ? WHERE incident = ? AND state = 'claimed'",
           DB_INT(txn->incident.now.race), DB_JSON(spec), DB_INT(realtime_usec() + lifetime_usec),
           DB_INT(txn->incident.id));
    engine_wake(txn->engine);
}

json_t *remote_payload(Db *db, int64_t assignment, const char *url) {
    SCOPED(memory_release) char *token = secret_invent(TOKEN_PREFIX);
    Hash hash = hash_of(token);
    SCOPED(json_release)
    json_t *row = db_row(db,
                         "UPDATE assignments SET token = ? WHERE id = ? AND state = 'open'"
                         " RETURNING (SELECT project FROM incidents WHERE incidents.id = incident) AS project",
                         DB_TEXT(hash.hex), DB_INT(assignment));

    return row ? json_pack("{s:s, s:I, s:s, s:s}", "url", url, "assignment", (json_int_t) assignment, "project",
                           json_get_label(row, "project"), "token", token)
               : NULL;
}

bool remote_revoke(Db *db, int64_t assignment, const char *reason) {
    return db_number(db,
                     "UPDATE assignments SET state = 'closed', spec_json = NULL, brief_json = NULL,"
                     " reason = iif(reason = '', ?1, 'the worker gave up: ' || reason || '; ' || ?1)"
                     " WHERE id = ?2 AND state NOT IN ('delivered', 'closed') RETURNING 1",
                     DB_TEXT(reason), DB_INT(assignment));
}

static void race_fail(IncidentTxn *txn, const char *reason) {
    incident_set_reason(&txn->incident, "%s", reason);
    incident_apply(txn->db, &txn->incident, EVENT_RACE_FAILED);
}

/* What was packed for an attempt that has been fenced since is packed again. */
static void pack_done(IncidentTxn *txn, const JobEnd *end) {
    if (end->result)
        db_run(txn->db,
               "UPDATE assignments SET state = 'working', brief_json = ?, losses = 0"
               " WHERE incident = ? AND state = 'claimed' AND attempt = ?",
               DB_JSON(end->result), DB_INT(txn->incident.id), DB_INT(json_get_int(end->result, "attempt")));
    else if (!end->lost)
        race_fail(txn, end->error);
}

/* 'losses' counts the starts of a job, and goes back to 0 when the assignment moves on. */
static json_t *assignment_job(IncidentTxn *txn, const json_t *row, const char *job,
                              void (*done)(IncidentTxn *txn, const JobEnd *end)) {
    int64_t id = json_get_int(row, "id"), attempt = json_get_int(row, "attempt");
    SCOPED(memory_release) char *folder = attempt_folder(txn->engine->state, id, attempt);

    if (json_get_int(row, "losses") >= MOST_LOSSES) {
        race_fail(txn, "the repair was interrupted again and again");
        return NULL;
    }
    db_run(txn->db, "UPDATE assignments SET losses = losses + 1 WHERE id = ?", DB_INT(id));
    json_t *spec = txn_job(txn, job, done);
    json_object_update(spec, json_object_get(row, "spec"));
    json_set_text(spec, "folder", folder);
    json_set_int(spec, "attempt", attempt);
    return spec;
}

bool remote_plan(IncidentTxn *txn, void (*done)(IncidentTxn *txn, const JobEnd *end)) {
    SCOPED(json_release) json_t *row = assignment_alive(txn);
    const char *state = json_get_text(row, "state");
    uint64_t expires = (uint64_t) json_get_int(row, "expires");

    if (!row || json_get_int(row, "race") != txn->incident.now.race)
        return false;
    if (text_equal(state, "delivered")) {
        json_t *spec = txn->may_start ? assignment_job(txn, row, "accept", done) : NULL;
        json_object_set(spec, "place", json_object_get(json_object_get(row, "brief"), "place"));
        return true;
    }
    if (realtime_usec() >= expires) {
        (void) remote_revoke(txn->db, json_get_int(row, "id"), "it ran past its deadline");
        incident_note(txn->db, &txn->incident, "the worker did not finish in time");
        return false;
    }
    txn->again_at = expires;
    json_t *spec = text_equal(state, "claimed") ? assignment_job(txn, row, "pack", pack_done) : NULL;
    if (spec) {
        json_object_set(spec, "haves", json_object_get(row, "haves"));
        json_object_set_new(spec, "accounts", model_costs_models(txn->db, txn->incident.id));
    }
    return true;
}

void remote_sweep(const Engine *engine) {
    SCOPED(memory_release) char *folder = xformat("%s/" ATTEMPTS_FOLDER, engine->state);
    SCOPED(strings_release) Strings names = {0};
    SCOPED(json_release) json_t *row = NULL;

    if (access(folder, F_OK) < 0 || directory_list(AT_FDCWD, folder, &names, &(Error){0}) < 0 || names.count == 0)
        return;
    db_begin(engine->db);
    row = db_row(engine->db, "SELECT json_group_array(id || '.' || attempt) AS names_json FROM assignments"
                             " WHERE state <> 'closed'");
    if (db_commit(engine->db, &(Error){0}) < 0)
        return;
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        if (!json_has_string(json_object_get(row, "names"), name))
            (void) tree_remove(AT_FDCWD, path, &(Error){0});
    }
}
