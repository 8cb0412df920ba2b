#include "incident/core/engine.h"

#include <inttypes.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/housekeeping.h"
#include "incident/intake/feed.h"
#include "incident/intake/triage.h"
#include "incident/lifecycle/promotion.h"
#include "incident/lifecycle/pulls.h"
#include "incident/lifecycle/pushes.h"
#include "incident/lifecycle/race.h"
#include "incident/lifecycle/submission_verify.h"
#include "incident/lifecycle/unwind.h"
#include "incident/output/notify.h"
#include "incident/output/outbox.h"
#include "incident/progress.h"
#include "incident/workers/nomad_sync.h"
#include "incident/workers/remote.h"
#include "store/records/metrics.h"
#include "store/schema.h"

#define RETRY_AFTER_FAILURE (2 * USEC_PER_SEC)
#define MOST_CRASHES 5

struct Task {
    Task *next;
    Engine *engine;
    int64_t incident;
    Runner *runner;
    void (*done)(IncidentTxn *txn, const JobEnd *end);
    bool is_undo, cancelled;
    bool is_aside; /* It judges a submission while its incident waits, and gives way to whatever else comes. */
};

const Project *engine_project(const Engine *engine, const char *name) {
    FOR_EACH_PROJECT (project, engine)
        if (text_equal(project->name, name))
            return project;
    return engine->no_project;
}

static void config_take(Engine *engine, json_t *config) {
    json_t *projects = json_object_get(config, "projects"), *project;
    const char *name;
    size_t count = 0;

    engine->config = json_incref(config);
    engine->no_project = project_new(NULL);
    engine->projects = xalloc((json_object_size(projects) + 1) * sizeof *engine->projects);
    json_object_foreach (projects, name, project)
        engine->projects[count++] = project_new(project);
}

static void config_drop(Engine *engine) {
    for (Project **project = engine->projects; *project; project++)
        project_free(*project);
    free(engine->projects);
    project_free(engine->no_project);
    json_decref(engine->config);
}

void engine_wake(Engine *engine) {
    (void) sd_event_source_set_enabled(engine->on_wake, SD_EVENT_ONESHOT);
}

static void engine_wake_at(Engine *engine, uint64_t usec) {
    uint64_t planned = 0;
    if (sd_event_source_get_enabled(engine->on_timer, NULL) > 0 &&
        sd_event_source_get_time(engine->on_timer, &planned) >= 0 && planned <= usec)
        return;
    (void) sd_event_source_set_time(engine->on_timer, usec);
    (void) sd_event_source_set_enabled(engine->on_timer, SD_EVENT_ONESHOT);
}

static void engine_report_failure(Engine *engine, int64_t incident, const Error *err) {
    log_about(LOG_ERR, &(LogFields){.incident = incident}, "incident %" PRId64 ": %s; trying again shortly", incident,
              err->message);
    engine_wake_at(engine, realtime_usec() + RETRY_AFTER_FAILURE);
}

json_t *engine_spec(const Engine *engine, const char *job, const Project *project) {
    return json_pack("{s:s, s:s, s:O*, s:O*}", "job", job, "state", engine->state, "project",
                     project && project_is_configured(project) ? project->json : NULL, "secret_files",
                     json_object_get(engine->config, "secret_files"));
}

static Task *task_of(const Engine *engine, int64_t incident) {
    Task *task = engine->tasks;
    while (task && task->incident != incident)
        task = task->next;
    return task;
}

static void task_free(Task *task) {
    Task **link = &task->engine->tasks;
    while (*link != task)
        link = &(*link)->next;
    *link = task->next;
    runner_release(&task->runner);
    free(task);
}

static void task_cancel(Task *task) {
    if (task && !task->is_undo) {
        task->cancelled = true;
        runner_kill(task->runner);
    }
}

void engine_cancel(Engine *engine, int64_t incident) {
    task_cancel(task_of(engine, incident));
}

static void on_task_event(void *userdata, const char *name, const json_t *event) {
    const Task *task = userdata;

    if (text_equal(name, "push"))
        pushes_record(task->engine, task->incident, event);
    else
        progress_record(task->engine, task->incident, name, event);
}

static void on_task_end(void *userdata, const JobEnd *end) {
    Task *task = userdata;
    Engine *engine = task->engine;
    Error err = {0};
    IncidentTxn txn;

    if (txn_begin(engine, task->incident, &txn) && !task->cancelled) {
        if (!end->lost)
            txn.incident.now.crashes = 0;
        progress_add_usage(&txn, json_object_get(end->result, "usage"));
        task->done(&txn, end);
    }
    if (txn_end(&txn, &err) < 0)
        engine_report_failure(engine, task->incident, &err);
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
                   .done = txn->done,
                   .is_aside = txn->incident.now.state == INCIDENT_WAITING &&
                               text_equal(json_get_text(txn->spec, "job"), "submission"),
                   .is_undo = text_equal(json_get_text(txn->spec, "job"), "undo")};
    engine->tasks = task;
    int r = runner_start(engine->event, txn->spec, job_timeout(txn->spec),
                         (JobListener){on_task_event, on_task_end, task}, &task->runner, err);
    if (r < 0)
        task_free(task);
    return r;
}

bool txn_begin(Engine *engine, int64_t id, IncidentTxn *ret_txn) {
    *ret_txn = (IncidentTxn){.engine = engine, .db = engine->db};
    db_begin(engine->db);
    bool found = incident_load(engine->db, id, &ret_txn->incident);
    ret_txn->project = engine_project(engine, ret_txn->incident.project);
    return found;
}

void txn_abandon(IncidentTxn *txn) {
    db_rollback(txn->db);
    incident_release(&txn->incident);
    json_release(&txn->spec);
}

int txn_end(IncidentTxn *txn, Error *err) {
    bool changed = incident_save(txn->db, &txn->incident);
    int r = db_commit(txn->db, err);

    if (r >= 0 && txn->spec)
        r = task_start(txn, err);
    if (r >= 0 && changed)
        engine_wake(txn->engine);
    if (r >= 0 && txn->incident.now.wake > realtime_usec())
        engine_wake_at(txn->engine, txn->incident.now.wake);
    if (r >= 0 && txn->again_at)
        engine_wake_at(txn->engine, txn->again_at);
    txn_abandon(txn);
    return r;
}

json_t *txn_job(IncidentTxn *txn, const char *job, void (*done)(IncidentTxn *txn, const JobEnd *end)) {
    txn->spec = engine_spec(txn->engine, job, txn->project);
    json_object_update_new(txn->spec, json_pack("{s:O*, s:s*}", "pull", incident_pull(&txn->incident), "merged",
                                                json_get_text(txn->incident.row, "merged")));
    txn->done = done;
    return txn->spec;
}

bool txn_keeps_crashing(IncidentTxn *txn) {
    return ++txn->incident.now.crashes >= MOST_CRASHES;
}

static void turn_plan(IncidentTxn *txn) {
    Incident *incident = &txn->incident;

    if (!incident_is_open(incident) || unwind_plan(txn) || txn->engine->stopping || pull_supersedes(txn))
        return;
    if (!project_is_configured(txn->project))
        promotion_end(txn, INCIDENT_NEEDS_HUMAN, "the project is no longer in the configuration");
    else if (incident->now.state > INCIDENT_REPAIRING) {
        promotion_plan(txn);
        submission_verify_plan_aside(txn);
    } else if (!submission_verify_plan(txn))
        race_plan(txn);
}

static bool engine_has_room(const Engine *engine) {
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
    SCOPED(json_release)
    json_t *open =
        db_rows(engine->db,
                "SELECT id, state = 'queued' AS queued, state = 'waiting' AS waits FROM incidents WHERE " SQL_IS_OPEN
                " ORDER BY state IN ('queued', 'repairing'), id");
    if (db_commit(engine->db, &err) < 0)
        engine_report_failure(engine, 0, &err);

    FOR_EACH_ITEM (row, open) {
        int64_t id = json_get_int(row, "id");
        bool room = engine_has_room(engine);
        IncidentTxn txn;
        Task *task = task_of(engine, id);
        if (task && task->is_aside && !json_get_int(row, "waits"))
            task_cancel(task);
        if (task || (!room && !engine->nomad_sync && json_get_int(row, "queued")))
            continue;
        if (txn_begin(engine, id, &txn)) {
            txn.may_start = room;
            turn_plan(&txn);
        }
        err = (Error){0};
        if (txn_end(&txn, &err) < 0)
            engine_report_failure(engine, id, &err);
    }
    outbox_advance(engine);
    notify_advance(engine);
    nomad_sync_advance(engine);
    remote_sweep(engine);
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
    /* The rules may be new, and upstream may have moved while the daemon was down. */
    db_begin(engine->db);
    db_run(engine->db, "UPDATE incidents SET gate = 'due' WHERE " SQL_IS_OPEN " AND gate = 'clear'");
    int r = db_commit(engine->db, err);
    if (r >= 0)
        r = housekeeping_start(engine, &engine->housekeeping, err);
    if (r >= 0)
        r = outbox_start(engine, err);
    if (r >= 0)
        r = metrics_prepare(engine->db, engine->config, err);
    if (r >= 0)
        r = notify_start(engine, err);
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
    housekeeping_release(&engine->housekeeping);
}

int engine_start(sd_event *event, Db *db, json_t *config, const char *state, EngineHandlers handlers,
                 Engine **ret_engine, Error *err) {
    SCOPED(engine_release) Engine *engine = xalloc(sizeof *engine);
    *engine = (Engine){.event = event, .db = db, .state = state, .handlers = handlers};
    config_take(engine, config);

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

int engine_reload(Engine *engine, json_t *config, Error *err) {
    background_stop(engine);
    config_drop(engine);
    config_take(engine, config);
    engine_wake(engine);
    return background_start(engine, err);
}

void engine_stop(Engine *engine) {
    engine->stopping = true;
    background_stop(engine);
    for (Task *task = engine->tasks; task; task = task->next)
        task_cancel(task);
    engine_wake(engine);
}

void engine_free(Engine *engine) {
    background_stop(engine);
    while (engine->tasks)
        task_free(engine->tasks);
    sd_event_source_disable_unref(engine->on_wake);
    sd_event_source_disable_unref(engine->on_timer);
    config_drop(engine);
    free(engine);
}
