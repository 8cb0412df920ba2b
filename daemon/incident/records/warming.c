#include "incident/records/warming.h"

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "config/hours.h"
#include "store/lifecycle/permits.h"

/* Signals come in bursts, and a red one often follows a green. */
#define QUIET_USEC (10 * USEC_PER_SEC)
#define TIMEOUT_USEC (2 * USEC_PER_HOUR)

struct Warming {
    Engine *engine;
    json_t *wanted; /* The projects' names, oldest first. The first is the one that runs. */
    Runner *runner;
    uint64_t due_usec;
};

void warming_want(Engine *engine, const char *project, const char *ref) {
    if (!text_equal(ref, engine_project(engine, project)->ref) || json_object_get(engine->config, "workers"))
        return;
    if (!engine->warming) {
        engine->warming = xalloc(sizeof *engine->warming);
        *engine->warming = (Warming){engine, .wanted = json_array()};
    }
    if (!json_has_string(engine->warming->wanted, project))
        json_array_append_new(engine->warming->wanted, json_string(project));
    engine->warming->due_usec = realtime_usec() + QUIET_USEC;
    engine_wake(engine);
}

static void on_end(void *userdata, const JobEnd *end) {
    Warming *warming = userdata;
    const char *name = json_string_value(json_array_get(warming->wanted, 0));

    log_info("the warm base of %s is %s%s", name,
             end->result ? "current" : "not current: ", end->result ? "" : end->error);
    json_array_remove(warming->wanted, 0);
    runner_release(&warming->runner);
    engine_wake(warming->engine);
}

static bool may_run(Engine *engine, const Project *project) {
    db_begin(engine->db);
    SCOPED(memory_release) char *pauser = pauses_person(engine->db, project->name);
    return db_commit(engine->db, IGNORE_ERROR("it is not run then")) >= 0 && !pauser &&
           project_is_configured(project) && !hours_opening(project->active, realtime_usec());
}

void warming_advance(Engine *engine) {
    Warming *warming = engine->warming;

    if (!warming)
        return;
    if (engine->tasks) {
        runner_release(&warming->runner);
        warming->due_usec = realtime_usec() + QUIET_USEC;
        return;
    }
    while (!warming->runner && json_array_size(warming->wanted) > 0) {
        const Project *project = engine_project(engine, json_string_value(json_array_get(warming->wanted, 0)));
        if (realtime_usec() < warming->due_usec) {
            engine_wake_at(engine, warming->due_usec);
            return;
        }
        SCOPED(json_release) json_t *spec = may_run(engine, project) ? engine_spec(engine, "warm", project) : NULL;
        if (!spec || LOG_FAILURE("warming a base", runner_start, engine->event, spec, TIMEOUT_USEC,
                                 (JobListener){NULL, on_end, warming}, &warming->runner) < 0)
            json_array_remove(warming->wanted, 0);
    }
}

void warming_stop(Engine *engine) {
    if (!engine->warming)
        return;
    runner_release(&engine->warming->runner);
    json_decref(engine->warming->wanted);
    free(MOVE(engine->warming));
}
