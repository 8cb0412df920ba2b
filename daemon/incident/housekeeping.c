#include "incident/housekeeping.h"

#include <malloc.h>

#include "base/log.h"
#include "base/quantity.h"
#include "incident/intake/feed.h"
#include "store/schema.h"

#define LONGEST_PERIOD (5 * USEC_PER_MINUTE)
#define PERIODS_PER_SWEEP 12
/* Incidents go this many at a time, with a pause in which the loop serves others. */
#define BATCH 500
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

static uint64_t retention(const Engine *engine, const char *what) {
    return (uint64_t) json_get_int(json_object_get(engine->config, "retention"), what);
}

/* An incident stays while it needs a person, while it is its project's newest, and while a target's latest step, or
 * one that this covers, is its own, so that whatever is live can always be rolled back.
 * False if there may be more to remove. */
static bool incidents_expire(Engine *engine) {
    SCOPED(json_release)
    json_t *gone = db_rows(
        engine->db,
        "DELETE FROM incidents WHERE id IN (SELECT id FROM incidents i WHERE updated < ? AND NOT " SQL_IS_OPEN
        " AND state <> 'needs-human' AND id < (SELECT max(id) FROM incidents WHERE project = i.project)"
        " AND NOT EXISTS (SELECT 1 FROM steps s WHERE incident = i.id AND state IN ('passed', 'covered') AND NOT EXISTS"
        "  (SELECT 1 FROM steps WHERE target = s.target AND state = 'passed' AND id > s.id"
        "   LIMIT 1 OFFSET 1) AND (state = 'covered' OR NOT EXISTS"
        "  (SELECT 1 FROM steps WHERE target = s.target AND state = 'passed' AND id > s.id))) LIMIT ?) RETURNING id",
        DB_INT(realtime_usec() - retention(engine, "incidents")), DB_INT(BATCH));

    return json_array_size(gone) < BATCH;
}

static void rows_expire(Engine *engine) {
    uint64_t now = realtime_usec(), cutoff = now - retention(engine, "incidents");

    db_run(engine->db, "DELETE FROM signals WHERE time < ? AND result IS NOT NULL AND log IS NULL", DB_INT(cutoff));
    db_run(engine->db,
           "UPDATE signals SET log = NULL WHERE log IS NOT NULL AND EXISTS"
           " (SELECT 1 FROM incidents WHERE id = incident AND updated < ? AND NOT " SQL_IS_OPEN ")",
           DB_INT(now - retention(engine, "logs")));
    db_run(engine->db, "DELETE FROM spending WHERE time < ? AND incident NOT IN (SELECT id FROM incidents)",
           DB_INT(now - USEC_PER_DAY));
    db_run(engine->db, "DELETE FROM charges WHERE time < ? AND incident NOT IN (SELECT id FROM incidents)",
           DB_INT(now - USEC_PER_DAY));
    db_run(engine->db, "DELETE FROM alerts WHERE closed < ?", DB_INT(cutoff));
    /* A ref keeps its green commits for as long as it has an incident, and a project keeps its newest. */
    db_run(engine->db,
           "DELETE FROM greens WHERE time < ? AND (project, ref) NOT IN (SELECT project, ref FROM incidents)"
           " AND (project, time) NOT IN (SELECT project, max(time) FROM greens GROUP BY project)",
           DB_INT(cutoff));
}

/* Lists what must stay. Ids above the newest belong to work that began since. */
static json_t *keep_lists(Engine *engine) {
    return db_row(engine->db,
                  "SELECT (SELECT group_concat(id) FROM incidents) AS incidents,"
                  " (SELECT group_concat(id) FROM (SELECT id FROM incidents WHERE updated >= ?"
                  "  UNION ALL SELECT id FROM incidents WHERE " SQL_IS_OPEN " OR state = 'needs-human')) AS logs,"
                  " (SELECT group_concat(id) FROM steps WHERE state <> 'undone') AS steps,"
                  " (SELECT json_group_array(sha) FROM (SELECT sha FROM greens WHERE checkout <> ''"
                  "  UNION SELECT sha FROM incidents WHERE checkout IS NOT NULL"
                  "  UNION SELECT sha FROM incidents WHERE " SQL_IS_OPEN ")) AS commits_json,"
                  " (SELECT seq FROM sqlite_sequence WHERE name = 'incidents') AS newest_incident,"
                  " (SELECT seq FROM sqlite_sequence WHERE name = 'steps') AS newest_step",
                  DB_INT(realtime_usec() - retention(engine, "logs")));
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
    if (!incidents_expire(engine))
        return db_commit(engine->db, err) ?: 1;
    rows_expire(engine);
    json_object_update_new(spec, keep_lists(engine));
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
    uint64_t logs = retention(engine, "logs"), incidents = retention(engine, "incidents");
    uint64_t shortest = logs < incidents ? logs : incidents;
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

    (void) sd_event_source_set_time_relative(source, shortest < LONGEST_PERIOD ? shortest : LONGEST_PERIOD);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

int housekeeping_start(Engine *engine, Housekeeping **ret_housekeeping, Error *err) {
    SCOPED(housekeeping_release) Housekeeping *housekeeping = xalloc(sizeof *housekeeping);

    housekeeping->engine = engine;
    int r = sd_event_add_time(engine->event, &housekeeping->on_period, CLOCK_MONOTONIC, 0, 0, on_period, housekeeping);
    if (r < 0)
        return error_add(err, r, "cannot add a timer");
    *ret_housekeeping = MOVE(housekeeping);
    return 0;
}

void housekeeping_free(Housekeeping *housekeeping) {
    runner_release(&housekeeping->sweep);
    runner_release(&housekeeping->inspection);
    sd_event_source_disable_unref(housekeeping->on_period);
    free(housekeeping);
}
