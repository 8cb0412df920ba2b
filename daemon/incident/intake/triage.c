#include "incident/intake/triage.h"

#include <sys/param.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/arrival.h"
#include "incident/intake/inbox.h"
#include "incident/lifecycle/signals.h"
#include "store/intake/inbox.h"

#define JOB_TIMEOUT USEC_PER_HOUR
#define POLL_ALONE USEC_PER_MINUTE
#define POLL_BESIDE_HOOK (10 * USEC_PER_MINUTE)
#define LONGEST_WAIT (10 * USEC_PER_MINUTE)
#define LONGEST_HOLD USEC_PER_MINUTE
#define PATIENCE (3 * USEC_PER_DAY)
/* An event is given up after MOST_TRIES only if its trouble is not one that passes. */
enum { MOST_TRIES = 6, MOST_DOUBLINGS = 10 };

struct Triage {
    Triage *next;
    Engine *engine;
    const Project *project;

    Runner *job;
    json_t *batch; /* The events that the job looks into, from inbox_batch(); NULL if it polls. */
    sd_event_source *on_due;
    uint64_t hold_until; /* The forge is left in peace until then. */
    uint64_t poll_at;
    int64_t failures, poll_failures; /* In a row. */
};

/* A TROUBLE of job/forge/triage.h. */
typedef struct Trouble {
    const char *error;
    bool passes;
    uint64_t wait_usec;
} Trouble;

static Trouble trouble_read(const json_t *answer) {
    return (Trouble){json_get_text(answer, "error"), json_get_bool(answer, "passes"), json_get_int(answer, "wait")};
}

static uint64_t backoff(int64_t failures, uint64_t longest) {
    return MIN(backoff_usec(USEC_PER_SEC, failures, MOST_DOUBLINGS), longest);
}

static void triage_plan(Triage *triage, uint64_t usec) {
    (void) sd_event_source_set_time(triage->on_due, usec > triage->hold_until ? usec : triage->hold_until);
    (void) sd_event_source_set_enabled(triage->on_due, SD_EVENT_ONESHOT);
}

/* The project's inbox has a new event. It is read after the caller's transaction has ended. */
static void triage_wake(Engine *engine, const char *project) {
    for (Triage *triage = engine->triages; triage; triage = triage->next)
        if (!triage->job && text_equal(triage->project->name, project))
            triage_plan(triage, 0);
}

static void hold(Triage *triage, uint64_t wait_usec) {
    triage->hold_until = realtime_usec() + (wait_usec ?: backoff(triage->failures++, LONGEST_HOLD));
}

static void event_postpone(Triage *triage, const json_t *row, Trouble trouble) {
    int64_t tries = json_get_int(row, "tries");
    bool hopeless =
        trouble.passes ? realtime_usec() > (uint64_t) json_get_int(row, "time") + PATIENCE : tries + 1 >= MOST_TRIES;
    uint64_t due = realtime_usec() + (trouble.wait_usec ?: backoff(tries, LONGEST_WAIT));
    Db *db = triage->engine->db;

    if (hopeless || !text_equal(trouble.error, json_get_text(row, "reason")))
        log_warning("%s: an event %s: %s", triage->project->name, hopeless ? "is given up" : "waits", trouble.error);
    inbox_postpone(db, json_get_int(row, "id"), hopeless ? INTAKE_FAILED : INTAKE_PENDING, trouble.error, due);
    if (!trouble.passes)
        return;
    inbox_explain_wait(db, triage->project->name, trouble.error);
    hold(triage, trouble.wait_usec);
}

static void finding_record(Triage *triage, const json_t *row, const json_t *finding) {
    SCOPED(arrival_release)
    Arrival arrival = {.engine = triage->engine,
                       .project = triage->project,
                       .source = json_get_label(row, "source"),
                       .event = event_read(json_object_get(row, "event"))};
    Trouble trouble = trouble_read(finding);
    Error err = {0};

    if (!trouble.error && arrival_apply(&arrival, finding, &err) < 0)
        trouble = (Trouble){.error = err.message, .passes = true};
    if (trouble.error) {
        event_postpone(triage, row, trouble);
        return;
    }
    triage->failures = 0;
    inbox_finish(triage->engine->db, json_get_int(row, "id"), arrival.result, arrival.reason, arrival.incident);
}

static void batch_record(Triage *triage, const JobEnd *end) {
    const json_t *rows = json_object_get(triage->batch, "events");
    size_t index = 0;

    if (!end->result)
        event_postpone(triage, json_array_get(rows, 0), (Trouble){.error = end->error, .passes = true});
    FOR_EACH_ITEM (finding, json_object_get(end->result, "findings"))
        finding_record(triage, json_array_get(rows, index++), finding);
}

static uint64_t poll_period(const Triage *triage) {
    const ForgeOptions *forge = &triage->project->forge;
    bool has_hook = json_object_get(triage->project->hooks, forge->type);

    return forge->poll_usec ?: has_hook ? POLL_BESIDE_HOOK : POLL_ALONE;
}

static void poll_record(Triage *triage, const JobEnd *end) {
    const char *source = triage->project->forge.type;
    Trouble trouble = trouble_read(end->result);
    const char *cause = end->result ? trouble.error : end->error;
    SignalReceipt receipt;
    Error err = {0};

    FOR_EACH_ITEM (event, json_object_get(end->result, "events")) {
        Signal signal = {.kind = SIGNAL_EVENT, .project = triage->project->name, .source = source, .event = event};
        if (!cause && inbox_take(triage->engine, &signal, &receipt, &err) < 0)
            cause = err.message;
    }
    if (inbox_note_poll(triage->engine->db, triage->project->name, source, cause,
                        json_object_get(end->result, "cursor")))
        log_warning("%s: cannot poll the forge: %s", triage->project->name, cause);
    if (trouble.wait_usec)
        hold(triage, trouble.wait_usec);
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
        log_error("%s: %s; trying again shortly", triage->project->name, err.message);
        hold(triage, 0);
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
    const char *project = triage->project->name;

    triage->batch = now < triage->poll_at + LONGEST_WAIT ? inbox_batch(db, project, now) : NULL;
    if (triage->batch) {
        json_t *spec = engine_spec(triage->engine, "triage", triage->project);
        json_object_update(spec, triage->batch);
        return spec;
    }
    if (now >= triage->poll_at) {
        json_t *spec = engine_spec(triage->engine, "forge-poll", triage->project);
        json_object_update_new(spec, inbox_poll_cursor(db, project));
        return spec;
    }
    uint64_t due = inbox_next_due(db, project);
    *ret_due = due > 0 ? MIN(due, triage->poll_at) : triage->poll_at;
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

                           .poll_at = realtime_usec()};
        engine->triages = triage;
        int r = sd_event_add_time(engine->event, &triage->on_due, CLOCK_REALTIME, 0, USEC_PER_MSEC, on_due, triage);
        if (r < 0)
            return error_add(err, r, "project '%s'", project->name);
    }
    return 0;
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

/* A refusal changes nothing, so the rest of the batch can go on. */
static int delivery_store(Engine *engine, Delivery *delivery) {
    const Signal *signal = &delivery->signal;

    if (!project_is_configured(engine_project(engine, signal->project)))
        return error_set(&delivery->failure, -ENOENT, "there is no project '%s'", signal->project);
    if (signal->kind != SIGNAL_EVENT)
        return signal_take(engine, signal, 0, &delivery->receipt, &delivery->failure);
    int r = inbox_take(engine, signal, &delivery->receipt, &delivery->failure);
    if (r > 0)
        triage_wake(engine, signal->project);
    return r;
}

static void deliver(void *userdata, Delivery *deliveries, size_t count) {
    Engine *engine = userdata;
    Error err = {0};

    db_begin(engine->db);
    for (size_t i = 0; i < count; i++)
        (void) delivery_store(engine, &deliveries[i]);
    /* Duplicates fail too: what they repeat may be in this very batch. */
    if (db_commit(engine->db, &err) < 0)
        for (size_t i = 0; i < count; i++)
            deliveries[i].failure = err;
}

DeliverySink delivery_sink(Engine *engine) {
    return (DeliverySink){deliver, engine};
}
