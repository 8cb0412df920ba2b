#include "incident/intake/triage.h"

#include <sys/param.h>

#include "base/backoff.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/inbox.h"
#include "incident/intake/inbox_apply.h"

#define JOB_TIMEOUT USEC_PER_HOUR
#define POLL_ALONE USEC_PER_MINUTE
#define POLL_BESIDE_HOOK (10 * USEC_PER_MINUTE)
#define LONGEST_WAIT (10 * USEC_PER_MINUTE)
#define LONGEST_HOLD USEC_PER_MINUTE
#define PATIENCE (3 * USEC_PER_DAY)
/* An event is given up after MOST_TRIES only if its trouble is not one that passes. */
enum { BATCH_SIZE = 50, MOST_TRIES = 6, MOST_DOUBLINGS = 10 };

struct Triage {
    Triage *next;
    Engine *engine;
    const Project *project;
    const char *name;

    Runner *job;
    json_t *batch; /* The rows that the job looks into; NULL if it polls. */
    sd_event_source *on_due;
    uint64_t hold_until; /* The forge is left in peace until then. */
    uint64_t poll_at;
    int64_t failures, poll_failures; /* In a row. */
};

static uint64_t backoff(int64_t failures, uint64_t longest) {
    return MIN(backoff_usec(USEC_PER_SEC, failures, MOST_DOUBLINGS), longest);
}

static void triage_plan(Triage *triage, uint64_t usec) {
    (void) sd_event_source_set_time(triage->on_due, usec > triage->hold_until ? usec : triage->hold_until);
    (void) sd_event_source_set_enabled(triage->on_due, SD_EVENT_ONESHOT);
}

void triage_wake(Engine *engine, const char *project) {
    for (Triage *triage = engine->triages; triage; triage = triage->next)
        if (!triage->job && text_equal(triage->name, project))
            triage_plan(triage, 0);
}

static void hold(Triage *triage, const json_t *trouble) {
    uint64_t wait = (uint64_t) json_get_int(trouble, "wait");
    triage->hold_until = realtime_usec() + (wait ?: backoff(triage->failures++, LONGEST_HOLD));
}

static void event_postpone(Triage *triage, const json_t *row, const json_t *trouble) {
    const char *cause = json_get_label(trouble, "error");
    int64_t tries = json_get_int(row, "tries");
    bool passes = json_get_bool(trouble, "passes");
    bool hopeless =
        passes ? realtime_usec() > (uint64_t) json_get_int(row, "time") + PATIENCE : tries + 1 >= MOST_TRIES;
    uint64_t wait = (uint64_t) json_get_int(trouble, "wait") ?: backoff(tries, LONGEST_WAIT);
    Db *db = triage->engine->db;

    if (hopeless || !text_equal(cause, json_get_text(row, "reason")))
        log_warning("%s: an event %s: %s", triage->name, hopeless ? "is given up" : "waits", cause);
    db_run(db, "UPDATE inbox SET result = ?, reason = ?, tries = tries + 1, due = ? WHERE id = ?",
           DB_TEXT(hopeless ? "failed" : NULL), DB_TEXT(cause), DB_INT(realtime_usec() + wait),
           DB_INT(json_get_int(row, "id")));
    if (!passes)
        return;
    db_run(db, "UPDATE inbox SET reason = ? WHERE project = ? AND result IS NULL AND reason = ''", DB_TEXT(cause),
           DB_TEXT(triage->name));
    hold(triage, trouble);
}

static json_t *trouble_of(const char *message) {
    return json_pack("{s:o, s:b}", "error", json_text(message), "passes", true);
}

static void finding_record(Triage *triage, const json_t *row, const json_t *finding) {
    SCOPED(arrival_release)
    Arrival arrival = {.engine = triage->engine,
                       .project = triage->project,
                       .event = json_object_get(row, "event"),
                       .finding = finding,
                       .source = json_get_label(row, "source")};
    Error err = {0};

    if (json_get_text(finding, "error") || arrival_apply(&arrival, &err) < 0) {
        SCOPED(json_release) json_t *own = trouble_of(err.message);
        event_postpone(triage, row, err.code < 0 ? own : finding);
        return;
    }
    triage->failures = 0;
    db_run(triage->engine->db, "UPDATE inbox SET result = ?, reason = ?, incident = ? WHERE id = ?",
           DB_TEXT(arrival.result), DB_TEXT(arrival.reason), DB_ID(arrival.incident), DB_INT(json_get_int(row, "id")));
}

static void batch_record(Triage *triage, const JobEnd *end) {
    SCOPED(json_release) json_t *trouble = end->result ? NULL : trouble_of(end->error);
    size_t index = 0;

    if (trouble)
        event_postpone(triage, json_array_get(triage->batch, 0), trouble);
    FOR_EACH_ITEM (finding, json_object_get(end->result, "findings"))
        finding_record(triage, json_array_get(triage->batch, index++), finding);
}

static uint64_t poll_period(const Triage *triage) {
    const ForgeOptions *forge = &triage->project->forge;
    bool has_hook = json_object_get(triage->project->hooks, forge->type);

    return (uint64_t) forge->poll_usec ?: has_hook ? POLL_BESIDE_HOOK : POLL_ALONE;
}

/* A failing poll is one signal, which lasts until a poll succeeds. */
static void poll_complain(Triage *triage, const char *source, const char *cause) {
    Db *db = triage->engine->db;

    if (!db_number(db, "DELETE FROM inbox WHERE project = ? AND key = 'poll' RETURNING reason IS ?",
                   DB_TEXT(triage->name), DB_TEXT(cause)) &&
        cause)
        log_warning("%s: cannot poll the forge: %s", triage->name, cause);
    if (cause)
        db_run(db,
               "INSERT INTO inbox (time, project, source, key, event_json, result, reason)"
               " VALUES (?, ?, ?, 'poll', '{\"kind\":\"poll\"}', 'failed', ?)",
               DB_INT(realtime_usec()), DB_TEXT(triage->name), DB_TEXT(source), DB_TEXT(cause));
}

static void poll_record(Triage *triage, const JobEnd *end) {
    const char *source = triage->project->forge.type;
    const char *cause = end->result ? json_get_text(end->result, "error") : end->error;
    SignalReceipt receipt;
    Error err = {0};

    FOR_EACH_ITEM (event, json_object_get(end->result, "events")) {
        Signal signal = {.kind = SIGNAL_EVENT, .project = triage->name, .source = source, .event = event};
        if (!cause && inbox_store(triage->engine, &signal, &receipt, &err) < 0)
            cause = err.message;
    }
    poll_complain(triage, source, cause);
    if (!cause)
        db_run(triage->engine->db, "INSERT OR REPLACE INTO cursors (project, cursor_json) VALUES (?, ?)",
               DB_TEXT(triage->name), DB_JSON(json_object_get(end->result, "cursor")));
    if (json_get_int(end->result, "wait"))
        hold(triage, end->result);
    triage->poll_failures = cause ? triage->poll_failures + 1 : 0;
    triage->poll_at = realtime_usec() + (cause ? backoff(triage->poll_failures, LONGEST_WAIT) : poll_period(triage));
}

static void on_job_end(void *userdata, const JobEnd *end) {
    Triage *triage = userdata;
    Error err = {0};

    db_begin(triage->engine->db);
    if (triage->batch)
        batch_record(triage, end);
    else
        poll_record(triage, end);
    if (db_commit(triage->engine->db, &err) < 0) {
        log_error("%s: %s; trying again shortly", triage->name, err.message);
        hold(triage, NULL);
    }
    json_release(&triage->batch);
    runner_release(&triage->job);
    triage_plan(triage, 0);
}

/* The spec of the job that is due, or NULL and the time at which one will be. Events go first, unless a poll has
 * waited for long. */
static json_t *spec_next(Triage *triage, uint64_t *ret_due) {
    uint64_t now = realtime_usec();
    Db *db = triage->engine->db;
    SCOPED(json_release)
    json_t *rows = db_rows(db,
                           "SELECT id, time, source, event_json, reason, tries FROM inbox WHERE project = ?"
                           " AND result IS NULL AND due <= ? ORDER BY id LIMIT ?",
                           DB_TEXT(triage->name), DB_INT(now), DB_INT(BATCH_SIZE));

    if (json_array_size(rows) > 0 && now < triage->poll_at + LONGEST_WAIT) {
        json_t *spec = engine_spec(triage->engine, "triage", triage->project);
        json_object_set(spec, "events", rows);
        json_object_update_new(spec, db_row(db,
                                            "SELECT json_group_array(job.value ->> 'id') AS logged_json FROM incidents,"
                                            " json_each(jobs_json) job WHERE project = ? AND sha IN"
                                            " (SELECT value ->> '$.event.sha' FROM json_each(?))",
                                            DB_TEXT(triage->name), DB_JSON(rows)));
        triage->batch = MOVE(rows);
        return spec;
    }
    if (now >= triage->poll_at) {
        json_t *spec = engine_spec(triage->engine, "forge-poll", triage->project);
        json_object_update_new(spec,
                               db_row(db, "SELECT cursor_json FROM cursors WHERE project = ?", DB_TEXT(triage->name)));
        return spec;
    }
    int64_t due =
        db_number(db, "SELECT min(due) FROM inbox WHERE project = ? AND result IS NULL", DB_TEXT(triage->name));
    *ret_due = due > 0 ? MIN((uint64_t) due, triage->poll_at) : triage->poll_at;
    return NULL;
}

static int on_due(sd_event_source *source, uint64_t usec, void *userdata) {
    Triage *triage = userdata;
    uint64_t due = 0;
    Error err = {0};

    (void) source, (void) usec;
    db_begin(triage->engine->db);
    SCOPED(json_release) json_t *spec = spec_next(triage, &due);
    int r = db_commit(triage->engine->db, &err);
    if (r >= 0 && spec)
        r = runner_start(triage->engine->event, spec, JOB_TIMEOUT, (JobListener){NULL, on_job_end, triage},
                         &triage->job, &err);
    if (r < 0)
        on_job_end(triage, &(JobEnd){.error = err.message});
    else if (!spec)
        triage_plan(triage, due);
    return 0;
}

int triages_start(Engine *engine, Error *err) {

    FOR_EACH_PROJECT (project, engine) {
        if (!project->forge.type)
            continue;
        Triage *triage = xalloc(sizeof *triage);
        *triage = (Triage){.next = engine->triages,
                           .engine = engine,
                           .project = project,
                           .name = project->name,
                           .poll_at = realtime_usec()};
        engine->triages = triage;
        int r = sd_event_add_time(engine->event, &triage->on_due, CLOCK_REALTIME, 0, USEC_PER_MSEC, on_due, triage);
        if (r < 0)
            return error_add(err, r, "project '%s'", project->name);
    }
    /* Whatever held the events up may have been put right. */
    db_begin(engine->db);
    db_run(engine->db, "UPDATE inbox SET due = 0 WHERE result IS NULL AND due > 0");
    return db_commit(engine->db, err);
}

void triages_stop(Engine *engine) {
    while (engine->triages) {
        Triage *triage = engine->triages;
        engine->triages = triage->next;
        runner_release(&triage->job);
        sd_event_source_disable_unref(triage->on_due);
        json_decref(triage->batch);
        free(triage);
    }
}
