#include "incident/core/engine.h"

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/usage.h"

#define MOST_CRASHES 5

const Project *engine_project(const Engine *engine, const char *name) {
    FOR_EACH_PROJECT (project, engine)
        if (text_equal(project->name, name))
            return project;
    return engine->no_project;
}

void engine_configure(Engine *engine, json_t *config) {
    json_t *projects = json_object_get(config, "projects");
    size_t count = 0;

    for (Project **old = engine->projects; old && *old; old++)
        project_free(*old);
    free(MOVE(engine->projects));
    project_release(&engine->no_project);
    json_decref(engine->config);
    engine->config = json_incref(config);
    if (!config)
        return;
    engine->no_project = project_new(NULL);
    engine->projects = xalloc((json_object_size(projects) + 1) * sizeof *engine->projects);
    FOR_EACH_PAIR (name, project, projects)
        engine->projects[count++] = project_new(project);
}

void engine_wake(Engine *engine) {
    (void) sd_event_source_set_enabled(engine->on_wake, SD_EVENT_ONESHOT);
}

void engine_wake_at(Engine *engine, uint64_t usec) {
    uint64_t planned = 0;
    if (sd_event_source_get_enabled(engine->on_timer, NULL) > 0 &&
        sd_event_source_get_time(engine->on_timer, &planned) >= 0 && planned <= usec)
        return;
    (void) sd_event_source_set_time(engine->on_timer, usec);
    (void) sd_event_source_set_enabled(engine->on_timer, SD_EVENT_ONESHOT);
}

json_t *engine_spec(const Engine *engine, const char *job, const Project *project) {
    return json_pack("{s:s, s:s, s:O*, s:O*}", "job", job, "state", engine->state, "project",
                     project && project_is_configured(project) ? project->json : NULL, "secret_files",
                     json_object_get(engine->config, "secret_files"));
}

Task *engine_task(const Engine *engine, int64_t incident) {
    Task *task = engine->tasks;
    while (task && task->incident != incident)
        task = task->next;
    return task;
}

void engine_cancel(Engine *engine, int64_t incident) {
    Task *task = engine_task(engine, incident);

    if (task && task->kind != TASK_UNDO) {
        task->cancelled = true;
        runner_kill(task->runner);
    }
}

bool txn_load(Engine *engine, int64_t id, IncidentTxn *ret_txn) {
    *ret_txn = (IncidentTxn){.engine = engine, .db = engine->db};
    bool found = incident_load(engine->db, id, &ret_txn->incident);
    ret_txn->project = engine_project(engine, ret_txn->incident.project);
    return found;
}

bool txn_begin(Engine *engine, int64_t id, IncidentTxn *ret_txn) {
    db_begin(engine->db);
    return txn_load(engine, id, ret_txn);
}

int txn_commit(IncidentTxn *txn, Error *err) {
    txn->changed = incident_save(txn->db, &txn->incident);
    return db_commit(txn->db, err);
}

void txn_wake(const IncidentTxn *txn) {
    if (txn->changed)
        engine_wake(txn->engine);
    if (txn->incident.now.wake > realtime_usec())
        engine_wake_at(txn->engine, txn->incident.now.wake);
    if (txn->again_at)
        engine_wake_at(txn->engine, txn->again_at);
}

void txn_abandon(IncidentTxn *txn) {
    db_rollback(txn->db);
    incident_release(&txn->incident);
    json_release(&txn->spec);
}

int txn_end(IncidentTxn *txn, Error *err) {
    int r = txn_commit(txn, err);

    if (r >= 0)
        txn_wake(txn);
    txn_abandon(txn);
    return r;
}

json_t *txn_job(IncidentTxn *txn, const char *job, JobDone done) {
    txn->spec = engine_spec(txn->engine, job, txn->project);
    json_object_update_new(txn->spec,
                           json_pack("{s:O*, s:s*}", "pull", txn->incident.pull, "merged", txn->incident.merged));
    txn->done = done;
    return txn->spec;
}

void txn_job_ended(IncidentTxn *txn, JobDone done, const JobEnd *end) {
    const json_t *usage = json_object_get(end->result, "usage");

    if (!end->lost)
        txn->incident.now.crashes = 0;
    if (usage) {
        SCOPED(json_release) json_t *sum = json_object();
        usage_json_add(sum, txn->incident.usage);
        usage_json_add(sum, usage);
        incident_store_usage(txn->db, &txn->incident, sum);
    }
    done(txn, end);
}

bool txn_keeps_crashing(IncidentTxn *txn) {
    return ++txn->incident.now.crashes >= MOST_CRASHES;
}
