#include "incident/scheduler.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/housekeeping.h"
#include "incident/intake/feed.h"
#include "incident/intake/triage.h"
#include "incident/lifecycle/promotion.h"
#include "incident/lifecycle/pulls.h"
#include "incident/lifecycle/race.h"
#include "incident/lifecycle/submissions.h"
#include "incident/lifecycle/unwind.h"
#include "incident/output/notify.h"
#include "incident/output/outbox.h"
#include "incident/records/logbook.h"
#include "incident/records/warming.h"
#include "incident/workers/nomad_sync.h"
#include "incident/workers/worker_plan.h"
#include "store/intake/inbox.h"
#include "store/lifecycle/pushes.h"
#include "store/records/metrics.h"
#include "store/records/model_costs.h"
#include "store/records/notifications.h"
#include "store/records/outbox.h"
#include "store/records/saves.h"
#include "store/workers/assignments.h"

#define RETRY_AFTER_FAILURE (2 * USEC_PER_SEC)

static void failure_report(Engine *engine, int64_t incident, const Error *err) {
    log_about(LOG_ERR, &(LogFields){.incident = incident}, "incident %" PRId64 ": %s; trying again shortly", incident,
              err->message);
    engine_wake_at(engine, realtime_usec() + RETRY_AFTER_FAILURE);
}

static void task_free(Task *task) {
    LIST_UNLINK(&task->engine->tasks, task);
    runner_release(&task->runner);
    free(task);
}

/* What becomes of the events that an incident's job sends while it runs (stages/common/job_events.h). */

static void candidate_progress(const IncidentTxn *txn, const json_t *event) {
    const char *reason = json_get_label(event, "reason");
    SCOPED(memory_release)
    char *line = xformat("fixer %s: %s%s%s", json_get_label(event, "fixer"), json_get_label(event, "state"),
                         *reason ? ": " : "", reason);

    logbook_add(txn->engine->state, txn->incident.id, "darn", line);
    incident_log(&txn->incident, LOG_INFO, LOG_ID_FIXER, line);
}

static void incident_progress(IncidentTxn *txn, const char *name, const json_t *event) {
    if (text_equal(name, "candidate"))
        candidate_progress(txn, event);
    else if (text_equal(name, "stage") && txn->incident.now.state == INCIDENT_REPAIRING)
        incident_set_stage(&txn->incident, json_get_label(event, "name"));
    else if (text_equal(name, "warning"))
        incident_note(txn->db, &txn->incident, "%s: %s", txn->incident.now.stage, json_get_label(event, "text"));
    else if (text_equal(name, "spend"))
        model_costs_spend(txn->db, &txn->incident, event);
    else if (text_equal(name, "breaker"))
        model_costs_trip(txn->db, &txn->incident, event);
    else if (text_equal(name, "own-tree"))
        saves_note_own(txn->db, &txn->incident, event);
}

static void progress_record(Engine *engine, int64_t incident, const char *name, const json_t *event) {
    IncidentTxn txn;

    if (text_equal(name, "log") || text_equal(name, "note")) {
        logbook_add(engine->state, incident, json_get_text(event, "part") ?: "darn", json_get_label(event, "text"));
        return;
    }
    if (text_equal(name, "push")) {
        SCOPED(memory_release) char *words = xformat("incident %" PRId64 ": cannot record its commit", incident);
        db_begin(engine->db);
        pushes_record(engine->db, incident, event);
        db_commit_or_log(engine->db, words);
        engine_wake(engine);
        return;
    }
    if (txn_begin(engine, incident, &txn))
        incident_progress(&txn, name, event);
    bool is_charge = text_equal(name, "spend") || text_equal(name, "breaker");
    Error err = {0};
    if (is_charge)
        model_costs_publish(engine->db, engine->state);
    if (text_equal(name, "breaker"))
        engine_wake(engine);
    /* Spending that cannot be recorded cannot be limited. */
    if (txn_end(&txn, &err) < 0 && is_charge) {
        log_error("incident %" PRId64 ": stopping the repair, whose spending cannot be stored: %s", incident,
                  err.message);
        engine_cancel(engine, incident);
    }
}

static void on_task_event(void *userdata, const char *name, const json_t *event) {
    const Task *task = userdata;
    progress_record(task->engine, task->incident, name, event);
}

static void on_task_end(void *userdata, const JobEnd *end) {
    Task *task = userdata;
    Engine *engine = task->engine;
    Error err = {0};
    IncidentTxn txn;

    if (txn_begin(engine, task->incident, &txn) && !task->cancelled)
        txn_job_ended(&txn, task->done, end);
    if (txn_end(&txn, &err) < 0)
        failure_report(engine, task->incident, &err);
    else
        engine_wake(engine);
    task_free(task);
}

/* Each command has its own time limit. This one only ends a job that hangs between them. */
static uint64_t job_timeout(const json_t *spec) {
    const json_t *options = json_object_get(spec, "options");
    return USEC_PER_HOUR + (uint64_t) (100 * json_get_int(json_object_get(spec, "project"), "timeout") +
                                       json_get_int(options, "startup") + json_get_int(options, "soak"));
}

static int task_start(const IncidentTxn *txn, Error *err) {
    Engine *engine = txn->engine;
    Task *task = xalloc(sizeof *task);

    *task = (Task){.next = engine->tasks,
                   .engine = engine,
                   .incident = txn->incident.id,
                   .kind = txn->task_kind,
                   .done = txn->done};
    engine->tasks = task;
    int r = runner_start(engine->event, txn->spec, job_timeout(txn->spec),
                         (JobListener){on_task_event, on_task_end, task}, &task->runner, err);
    if (r < 0)
        task_free(task);
    return r;
}

void scheduler_plan(IncidentTxn *txn) {
    const Incident *incident = &txn->incident;

    if (!incident_is_open(incident) || unwind_plan(txn) || txn->engine->stopping || pull_supersedes(txn))
        return;
    if (!project_is_configured(txn->project))
        promotion_end(txn, EVENT_PROJECT_REMOVED, "the project is no longer in the configuration");
    else if (incident->now.state > INCIDENT_REPAIRING) {
        promotion_plan(txn);
        submissions_plan_aside(txn);
    } else if (!submissions_plan(txn))
        race_plan(txn);
}

static void incident_advance(Engine *engine, int64_t id, bool may_start) {
    Error err = {0};
    IncidentTxn txn;

    if (txn_begin(engine, id, &txn)) {
        txn.may_start = may_start;
        scheduler_plan(&txn);
    }
    if (txn_commit(&txn, &err) < 0 || (txn.spec && task_start(&txn, &err) < 0))
        failure_report(engine, id, &err);
    else
        txn_wake(&txn);
    txn_abandon(&txn);
}

static bool has_room(const Engine *engine) {
    int64_t running = 0;
    for (const Task *task = engine->tasks; task; task = task->next)
        running++;
    return running < json_get_int(engine->config, "concurrency");
}

static int on_wake(sd_event_source *source, void *userdata) {
    Engine *engine = userdata;
    Error err = {0};

    (void) source;
    /* Promotions go first: a person may be watching, and they hold leases. */
    db_begin(engine->db);
    SCOPED(json_release) json_t *open = incidents_open(engine->db);
    if (db_commit(engine->db, &err) < 0)
        failure_report(engine, 0, &err);

    FOR_EACH_ITEM (row, open) {
        int64_t id = json_get_int(row, "id");
        int state = incident_state_from_name(json_get_text(row, "state"));
        const Task *task = engine_task(engine, id);
        bool room = has_room(engine);

        if (task && task->kind == TASK_ASIDE && state != INCIDENT_WAITING)
            engine_cancel(engine, id);
        /* A race that goes to a worker needs no room here. */
        if (!task && (room || engine->nomad_sync || state != INCIDENT_QUEUED))
            incident_advance(engine, id, room);
    }
    if (!engine->stopping) {
        outbox_advance(engine);
        notify_advance(engine);
        warming_advance(engine);
    }
    nomad_sync_advance(engine);
    worker_plan_sweep(engine);
    engine->handlers.changed(engine->handlers.userdata);
    if (engine->stopping && !engine->tasks)
        return sd_event_exit(engine->event, EXIT_DONE);
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t usec, void *engine) {
    (void) source, (void) usec;
    engine_wake(engine);
    return 0;
}

static int background_start(Engine *engine, Error *err) {
    /* The rules may be new, and upstream may have moved while the daemon was down. Whatever held up a message, an event
     * or a dispatch may have been put right. */
    db_begin(engine->db);
    incidents_reset_gates(engine->db);
    outbox_reconsider(engine->db);
    metrics_prepare(engine->db, engine->config);
    channels_configure(engine->db, json_object_get(engine->config, "notify"));
    inbox_retry_all(engine->db);
    if (json_object_get(engine->config, "workers"))
        dispatches_retry_all(engine->db);
    int r = db_commit(engine->db, err);
    if (r >= 0)
        r = housekeeping_start(engine, err);
    if (r >= 0)
        r = triages_start(engine, err);
    if (r >= 0)
        r = nomad_sync_start(engine, err);
    return r < 0 ? r : feeds_start(engine, err);
}

static void background_stop(Engine *engine) {
    feeds_stop(engine);
    outbox_stop(engine);
    notify_stop(engine);
    triages_stop(engine);
    nomad_sync_stop(engine);
    housekeeping_stop(engine);
    warming_stop(engine);
}

int scheduler_start(sd_event *event, Db *db, json_t *config, const char *state, EngineHandlers handlers,
                    Engine **ret_engine, Error *err) {
    SCOPED(scheduler_release) Engine *engine = xalloc(sizeof *engine);
    *engine = (Engine){.event = event, .db = db, .state = state, .handlers = handlers};
    engine_configure(engine, config);

    int r = sd_event_add_defer(event, &engine->on_wake, on_wake, engine);
    if (r >= 0)
        r = sd_event_add_time(event, &engine->on_timer, CLOCK_REALTIME, UINT64_MAX, USEC_PER_MSEC, on_timer, engine);
    if (r >= 0)
        r = background_start(engine, err);
    if (r < 0)
        return error_add(err, r, "cannot start");
    *ret_engine = MOVE(engine);
    return 0;
}

int scheduler_reload(Engine *engine, json_t *config, Error *err) {
    background_stop(engine);
    engine_configure(engine, config);
    engine_wake(engine);
    return background_start(engine, err);
}

void scheduler_stop(Engine *engine) {
    engine->stopping = true;
    background_stop(engine);
    for (Task *task = engine->tasks; task; task = task->next)
        engine_cancel(engine, task->incident);
    engine_wake(engine);
}

void scheduler_free(Engine *engine) {
    background_stop(engine);
    while (engine->tasks)
        task_free(engine->tasks);
    sd_event_source_disable_unref(engine->on_wake);
    sd_event_source_disable_unref(engine->on_timer);
    engine_configure(engine, NULL);
    free(engine);
}
