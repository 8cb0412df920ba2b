#include "incident/workers/nomad_sync.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/workers/remote.h"

#define ROUND_TIMEOUT (5 * USEC_PER_MINUTE)
#define MOST_ORDERS 256
/* After a failure the wait doubles, from 'poll', up to this many times. */
#define MOST_DOUBLINGS 4

struct NomadSync {
    Runner *round;
    json_t *unanswered; /* The round's rows that have no report yet, by key. */
    sd_event_source *on_due;
};

static uint64_t poll_interval(const Engine *engine) {
    return (uint64_t) json_get_int(json_object_get(json_object_get(engine->config, "workers"), "nomad"), "poll");
}

static void error_store(Engine *engine, const json_t *row, const char *text) {
    uint64_t wait_usec = backoff_usec(poll_interval(engine), json_get_int(row, "tries"), MOST_DOUBLINGS);

    if (!text_equal(text, json_get_text(row, "news")))
        log_warning("incident %" PRId64 ": %s", json_get_int(row, "incident"), text);
    db_run(engine->db, "UPDATE dispatches SET tries = tries + 1, due = ?, news = ? WHERE assignment = ?",
           DB_INT(realtime_usec() + wait_usec), DB_TEXT(text), DB_INT(json_get_int(row, "assignment")));
}

/* 'row' is as it was when the round began. */
static void report_store(Engine *engine, const json_t *row, const json_t *report) {
    const char *status = json_get_label(report, "status"), *text = json_get_text(report, "text");
    int64_t assignment = json_get_int(row, "assignment");
    Db *db = engine->db;

    if (text_equal(status, "error"))
        error_store(engine, row, text);
    else if (text_equal(status, "alive"))
        db_run(db, "UPDATE dispatches SET state = 'taken', tries = 0, due = ?, news = ?, job = ? WHERE assignment = ?",
               DB_INT(realtime_usec() + poll_interval(engine)), DB_TEXT(text), DB_TEXT(json_get_text(report, "job")),
               DB_INT(assignment));
    else if (text_equal(status, "missing") && text_equal(json_get_text(row, "state"), "unsure") &&
             text_equal(json_get_text(row, "phase"), "open"))
        db_run(db, "UPDATE dispatches SET state = 'due' WHERE assignment = ?", DB_INT(assignment));
    else {
        bool lost = !db_number(db, "SELECT 1 FROM assignments WHERE id = ? AND state = 'closed'", DB_INT(assignment)) &&
                    remote_revoke(db, assignment, text ?: "its job vanished from Nomad");
        db_run(db,
               "UPDATE dispatches SET state = 'over', lost = lost OR ?, news = NULL, job = coalesce(?, job)"
               " WHERE assignment = ?",
               DB_INT(lost), DB_TEXT(json_get_text(report, "job")), DB_INT(assignment));
    }
}

static void reports_commit(Engine *engine) {
    Error err = {0};

    if (db_commit(engine->db, &err) < 0)
        log_error("cannot store what Nomad said: %s", err.message);
}

static void on_round_event(void *userdata, const char *name, const json_t *event) {
    Engine *engine = userdata;
    const char *key = json_get_label(event, "key");
    const json_t *row = json_object_get(engine->nomad_sync->unanswered, key);

    if (!row || !text_equal(name, "report"))
        return;
    db_begin(engine->db);
    report_store(engine, row, event);
    reports_commit(engine);
    json_object_del(engine->nomad_sync->unanswered, key);
}

static void on_round_end(void *userdata, const JobEnd *end) {
    Engine *engine = userdata;
    SCOPED(memory_release) char *text = xformat("cannot ask Nomad: %s", end->error ?: "the job gave no report");
    const char *key;
    json_t *row;

    db_begin(engine->db);
    json_object_foreach (engine->nomad_sync->unanswered, key, row)
        error_store(engine, row, text);
    reports_commit(engine);
    runner_release(&engine->nomad_sync->round);
    engine_wake(engine);
}

/* Stores the intent, and returns the order. */
static json_t *order_plan(Engine *engine, const json_t *row) {
    const char *url = json_get_label(json_object_get(engine->config, "workers"), "url");
    const char *action = text_equal(json_get_text(row, "phase"), "closed") ? "stop" : "look";
    int64_t assignment = json_get_int(row, "assignment");
    json_t *payload = NULL;

    if (text_equal(json_get_text(row, "state"), "due")) {
        payload = remote_payload(engine->db, assignment, url);
        db_run(engine->db, "UPDATE dispatches SET state = 'unsure' WHERE assignment = ?", DB_INT(assignment));
    }
    return json_pack("{s:s, s:s, s:o*}", "key", json_get_label(row, "key"), "action", payload ? "dispatch" : action,
                     "payload", payload);
}

/* Rows that are nearly due go along, so that one round serves all. */
static json_t *orders_plan(Engine *engine, json_t *unanswered) {
    json_t *orders = json_array();
    SCOPED(json_release)
    json_t *rows = db_rows(engine->db,
                           "SELECT d.*, a.incident, a.state AS phase FROM dispatches d JOIN assignments a"
                           " ON a.id = d.assignment WHERE d.state <> 'over' AND due <= ? ORDER BY due, a.id LIMIT ?",
                           DB_INT(realtime_usec() + poll_interval(engine) / 2), DB_INT(MOST_ORDERS));

    json_object_clear(unanswered);
    FOR_EACH_ITEM (row, rows) {
        json_array_append_new(orders, order_plan(engine, row));
        json_object_set(unanswered, json_get_label(row, "key"), row);
    }
    return orders;
}

static void nomad_sync_wake_at(const NomadSync *nomad_sync, uint64_t usec) {
    (void) sd_event_source_set_time(nomad_sync->on_due, usec);
    (void) sd_event_source_set_enabled(nomad_sync->on_due, SD_EVENT_ONESHOT);
}

void nomad_sync_advance(Engine *engine) {
    NomadSync *nomad_sync = engine->nomad_sync;
    SCOPED(json_release) json_t *spec = NULL;
    Error err = {0};

    if (!nomad_sync || nomad_sync->round)
        return;
    db_begin(engine->db);
    uint64_t due = (uint64_t) db_number(engine->db, "SELECT max(min(due), 1) FROM dispatches WHERE state <> 'over'");
    if (due && due <= realtime_usec()) {
        spec = engine_spec(engine, "nomad", NULL);
        json_object_set(spec, "workers", json_object_get(engine->config, "workers"));
        json_object_set_new(spec, "orders", orders_plan(engine, nomad_sync->unanswered));
    }
    if (db_commit(engine->db, &err) < 0) {
        log_error("cannot plan what to ask Nomad: %s; trying again shortly", err.message);
        nomad_sync_wake_at(nomad_sync, realtime_usec() + poll_interval(engine));
    } else if (!spec)
        nomad_sync_wake_at(nomad_sync, due ?: UINT64_MAX);
    else if (runner_start(engine->event, spec, ROUND_TIMEOUT, (JobListener){on_round_event, on_round_end, engine},
                          &nomad_sync->round, &err) < 0)
        on_round_end(engine, &(JobEnd){.error = err.message});
}

static int on_due(sd_event_source *source, uint64_t usec, void *engine) {
    (void) source, (void) usec;
    nomad_sync_advance(engine);
    return 0;
}

int nomad_sync_start(Engine *engine, Error *err) {
    if (!json_object_get(engine->config, "workers"))
        return 0;
    engine->nomad_sync = xalloc(sizeof *engine->nomad_sync);
    engine->nomad_sync->unanswered = json_object();
    int r =
        sd_event_add_time(engine->event, &engine->nomad_sync->on_due, CLOCK_REALTIME, 0, USEC_PER_MSEC, on_due, engine);
    if (r < 0)
        return error_add(err, r, "cannot add a timer");

    /* A new configuration may have mended what was being waited out. */
    db_begin(engine->db);
    db_run(engine->db, "UPDATE dispatches SET tries = 0, due = 0 WHERE state <> 'over'");
    return db_commit(engine->db, err);
}

void nomad_sync_stop(Engine *engine) {
    if (!engine->nomad_sync)
        return;
    runner_release(&engine->nomad_sync->round);
    json_decref(engine->nomad_sync->unanswered);
    sd_event_source_disable_unref(engine->nomad_sync->on_due);
    free(MOVE(engine->nomad_sync));
}
