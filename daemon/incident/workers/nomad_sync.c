#include "incident/workers/nomad_sync.h"

#include <inttypes.h>

#include "base/fields.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "job/remote/remote.h"
#include "store/hash.h"
#include "store/workers/assignments.h"

#define ROUND_TIMEOUT (5 * USEC_PER_MINUTE)
#define TOKEN_PREFIX "job_"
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

/* 'row' is the assignment as it was when the round began. */
static void report_store(Engine *engine, json_t *row, NomadStatus status, const char *job, const char *text) {
    SCOPED(assignment_release) Assignment assignment = assignment_from_row(json_incref(row));
    uint64_t now = realtime_usec(), poll = poll_interval(engine);

    switch (status) {
    case NOMAD_ERROR:
        if (!text_equal(text, assignment.news))
            log_warning("incident %" PRId64 ": %s", assignment.incident, text);
        dispatch_postpone(engine->db, assignment.id, text, now + backoff_usec(poll, assignment.tries, MOST_DOUBLINGS));
        break;
    case NOMAD_ALIVE:
        dispatch_confirm(engine->db, assignment.id, job, text, now + poll);
        break;
    case NOMAD_MISSING:
    case NOMAD_DEAD:
        if (status == NOMAD_MISSING && assignment.dispatch == DISPATCH_UNSURE && assignment.state == ASSIGNMENT_OPEN)
            dispatch_repeat(engine->db, assignment.id);
        else
            dispatch_end(engine->db, assignment.id, job, text ?: "its job vanished from Nomad");
        break;
    }
}

static void on_round_event(void *userdata, const char *name, const json_t *event) {
    Engine *engine = userdata;
    const char *key = json_get_label(event, "key");
    json_t *row = json_object_get(engine->nomad_sync->unanswered, key);
    int status = enum_from_name(nomad_status_names, json_get_text(event, "status"));

    if (!row || status < 0 || !text_equal(name, "report"))
        return;
    db_begin(engine->db);
    report_store(engine, row, status, json_get_text(event, "job"), json_get_text(event, "text"));
    db_commit_or_log(engine->db, "cannot store what Nomad said");
    json_object_del(engine->nomad_sync->unanswered, key);
}

static void on_round_end(void *userdata, const JobEnd *end) {
    Engine *engine = userdata;
    SCOPED(memory_release) char *text = xformat("cannot ask Nomad: %s", end->error ?: "the job gave no report");

    db_begin(engine->db);
    FOR_EACH_PAIR (key, row, engine->nomad_sync->unanswered)
        report_store(engine, row, NOMAD_ERROR, NULL, text);
    db_commit_or_log(engine->db, "cannot store what Nomad said");
    runner_release(&engine->nomad_sync->round);
    engine_wake(engine);
}

/* Stores the intent to dispatch, and returns the payload of worker/link.h with a new token. NULL unless the assignment
 * is still open. */
static json_t *payload_new(Engine *engine, int64_t assignment) {
    const char *url = json_get_label(json_object_get(engine->config, "workers"), "url");
    SCOPED(memory_release) char *token = secret_invent(TOKEN_PREFIX);
    SCOPED(json_release) json_t *row = dispatch_begin(engine->db, assignment, hash_of(token).hex);

    return row ? json_pack("{s:s, s:I, s:s, s:s}", "url", url, "assignment", (json_int_t) assignment, "project",
                           json_get_label(row, "project"), "token", token)
               : NULL;
}

/* Rows that are nearly due go along, so that one round serves all. */
static json_t *orders_plan(Engine *engine, json_t *unanswered) {
    json_t *orders = json_array();
    SCOPED(json_release) json_t *rows = dispatches_due(engine->db, realtime_usec() + poll_interval(engine) / 2);

    json_object_clear(unanswered);
    FOR_EACH_ITEM (row, rows) {
        SCOPED(assignment_release) Assignment assignment = assignment_from_row(json_incref(row));
        json_t *payload = assignment.dispatch == DISPATCH_DUE ? payload_new(engine, assignment.id) : NULL;
        const char *action = payload ? "dispatch" : assignment.state == ASSIGNMENT_CLOSED ? "stop" : "look";
        json_array_append_new(
            orders, json_pack("{s:s, s:s, s:o*}", "key", assignment.key, "action", action, "payload", payload));
        json_object_set(unanswered, assignment.key, row);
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
    uint64_t due = dispatches_next_due(engine->db);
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
    return r < 0 ? error_add(err, r, "cannot add a timer") : 0;
}

void nomad_sync_stop(Engine *engine) {
    if (!engine->nomad_sync)
        return;
    runner_release(&engine->nomad_sync->round);
    json_decref(engine->nomad_sync->unanswered);
    sd_event_source_disable_unref(engine->nomad_sync->on_due);
    free(MOVE(engine->nomad_sync));
}
