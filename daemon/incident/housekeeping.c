#include "incident/housekeeping.h"

#include <malloc.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/quantity.h"
#include "incident/intake/feed.h"
#include "store/records/retention.h"

#define LONGEST_PERIOD (5 * USEC_PER_MINUTE)
#define PERIODS_PER_SWEEP 12
/* Between batches of expired incidents, so that the loop serves others. */
#define BATCH_PAUSE (100 * USEC_PER_MSEC)
#define SWEEP_TIMEOUT (2 * USEC_PER_HOUR)
/* Reading the whole database takes at most this share of the time. */
#define INSPECTION_SHARE 100

struct Housekeeping {
    Engine *engine;
    sd_event_source *on_period;
    Runner *sweep, *inspection;
    uint64_t inspection_start, inspection_due;
    unsigned periods;
};

static Retention retention_of(const Engine *engine) {
    const json_t *retention = json_object_get(engine->config, "retention");
    return (Retention){.incidents_usec = (uint64_t) json_get_int(retention, "incidents"),
                       .logs_usec = (uint64_t) json_get_int(retention, "logs")};
}

static void on_sweep_end(void *userdata, const JobEnd *end) {
    Housekeeping *housekeeping = userdata;

    if (!end->result)
        log_warning("cannot remove old files: %s", end->error);
    runner_release(&housekeeping->sweep);
}

/* 1 if it must be called again shortly. */
static int sweep_start(Housekeeping *housekeeping, Error *err) {
    Engine *engine = housekeeping->engine;
    SCOPED(json_release) json_t *spec = engine_spec(engine, "sweep", NULL);

    db_begin(engine->db);
    if (!retention_expire(engine->db, retention_of(engine)))
        return db_commit(engine->db, err) ?: 1;
    json_object_update_new(spec, retention_kept(engine->db, retention_of(engine)));
    int r = db_commit(engine->db, err);
    if (r < 0 || json_get_int(spec, "newest_incident") == 0)
        return r;
    return runner_start(engine->event, spec, SWEEP_TIMEOUT, (JobListener){NULL, on_sweep_end, housekeeping},
                        &housekeeping->sweep, err);
}

static void on_inspection_end(void *userdata, const JobEnd *end) {
    Housekeeping *housekeeping = userdata;
    uint64_t start = housekeeping->inspection_start;

    if (json_get_text(end->result, "damage"))
        db_condemn(housekeeping->engine->db, json_get_text(end->result, "damage"));
    else if (!end->result)
        log_warning("cannot look for damage in the database: %s", end->error);
    housekeeping->inspection_due = start + INSPECTION_SHARE * (monotonic_usec() - start);
    runner_release(&housekeeping->inspection);
}

/* For a disk that spoils pages which no query reads. */
static void inspection_start(Housekeeping *housekeeping) {
    SCOPED(json_release) json_t *spec = engine_spec(housekeeping->engine, "inspect", NULL);
    Error err = {0};

    if (housekeeping->inspection || monotonic_usec() < housekeeping->inspection_due)
        return;
    housekeeping->inspection_start = monotonic_usec();
    if (runner_start(housekeeping->engine->event, spec, SWEEP_TIMEOUT,
                     (JobListener){NULL, on_inspection_end, housekeeping}, &housekeeping->inspection, &err) < 0)
        log_warning("cannot look for damage in the database: %s", err.message);
}

static int on_period(sd_event_source *source, uint64_t usec, void *userdata) {
    Housekeeping *housekeeping = userdata;
    Engine *engine = housekeeping->engine;
    Retention retention = retention_of(engine);
    uint64_t shortest = MIN(retention.logs_usec, retention.incidents_usec);
    Error err = {0};

    (void) usec;
    bool due = housekeeping->periods % PERIODS_PER_SWEEP == 0 || shortest < PERIODS_PER_SWEEP * LONGEST_PERIOD;
    int r = due && !housekeeping->sweep ? sweep_start(housekeeping, &err) : 0;
    if (r < 0)
        log_warning("cannot remove old incidents: %s", err.message);
    if (r > 0) {
        (void) sd_event_source_set_time_relative(source, BATCH_PAUSE);
        return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
    }
    db_shrink(engine->db);
    (void) malloc_trim(0);
    if (housekeeping->periods > 0)
        inspection_start(housekeeping);
    if (housekeeping->periods++ > 0)
        FOR_EACH_PROJECT (project, engine)
            if (!project->poll_usec)
                feed_fetch(engine, project->name, false);

    (void) sd_event_source_set_time_relative(source, MIN(shortest, LONGEST_PERIOD));
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int housekeeping_start(Engine *engine, Error *err) {
    Housekeeping *housekeeping = engine->housekeeping = xalloc(sizeof *housekeeping);

    housekeeping->engine = engine;
    int r = sd_event_add_time(engine->event, &housekeeping->on_period, CLOCK_MONOTONIC, 0, 0, on_period, housekeeping);
    return r < 0 ? error_add(err, r, "cannot add a timer") : 0;
}

void housekeeping_stop(Engine *engine) {
    if (!engine->housekeeping)
        return;
    runner_release(&engine->housekeeping->sweep);
    runner_release(&engine->housekeeping->inspection);
    sd_event_source_disable_unref(engine->housekeeping->on_period);
    free(MOVE(engine->housekeeping));
}
