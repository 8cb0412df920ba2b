#include "incident/intake/feed.h"

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "hooks/schedule.h"
#include "incident/lifecycle/signals.h"
#include "stages/promote/stage.h"
#include "store/intake/upstream.h"

#define FETCH_TIMEOUT USEC_PER_HOUR
#define RETRY_FIRST USEC_PER_SEC
#define RETRY_LONGEST (5 * USEC_PER_MINUTE)

struct Feed {
    Feed *next;
    Engine *engine;
    const Project *project;
    Schedule *schedule;

    Runner *fetch;
    json_t *fetch_spec;
    bool fetch_wanted, poll_wanted;
    char *complaint; /* The last fetch's failure, so that it is logged once and not at every poll. */

    Runner *watch;
    bool watch_pending; /* The daemon is not ready until this watcher is, or has failed. */

    sd_event_source *on_wanted, *on_retry;
    uint64_t retry_usec;
};

static void feed_advance(Feed *feed);

static void feed_retry_later(Feed *feed) {
    feed->retry_usec = feed->retry_usec == 0 ? RETRY_FIRST : 2 * feed->retry_usec;
    feed->retry_usec = feed->retry_usec < RETRY_LONGEST ? feed->retry_usec : RETRY_LONGEST;
    (void) sd_event_source_set_time_relative(feed->on_retry, feed->retry_usec);
    (void) sd_event_source_set_enabled(feed->on_retry, SD_EVENT_ONESHOT);
}

static void feeds_announce_if_ready(Engine *engine) {
    for (const Feed *feed = engine->feeds; feed; feed = feed->next)
        if (feed->watch_pending)
            return;
    engine->handlers.ready(engine->handlers.userdata);
}

static void watch_settle(Feed *feed) {
    if (feed->watch_pending) {
        feed->watch_pending = false;
        feeds_announce_if_ready(feed->engine);
    }
}

static void on_watch_event(void *userdata, const char *name, const json_t *event) {
    Feed *feed = userdata;

    if (text_equal(name, "ready"))
        watch_settle(feed);
    if (text_equal(name, "note"))
        log_info("%s: %s", feed->project->name, json_get_label(event, "text"));
    if (!text_equal(name, "tree"))
        return;

    Signal signal = {.kind = SIGNAL_FILES,
                     .project = feed->project->name,
                     .source = "files",
                     .ref = json_get_label(event, "ref"),
                     .sha = json_get_label(event, "sha"),
                     .tree = json_get_label(event, "tree"),
                     .edited = json_get_bool(event, "edited")};
    SignalReceipt receipt;
    Db *db = feed->engine->db;
    Error err = {0};
    feed->retry_usec = 0;
    db_begin(db);
    int r = signal_take(feed->engine, &signal, 0, &receipt, &err);
    if (r < 0)
        db_rollback(db);
    if (r < 0 || db_commit(db, &err) < 0)
        log_error("%s: a file event opened no incident: %s", signal.project, err.message);
}

static void on_watch_end(void *userdata, const JobEnd *end) {
    Feed *feed = userdata;

    feed_retry_later(feed);
    log_error("%s: the file watcher stopped: %s; starting it again in %s", feed->project->name,
              end->error ?: "no reason", duration_text(feed->retry_usec).text);
    runner_release(&feed->watch);
    watch_settle(feed);
}

static void watch_start(Feed *feed) {
    SCOPED(json_release) json_t *spec = engine_spec(feed->engine, "watch", feed->project);
    Error err = {0};

    if (runner_start(feed->engine->event, spec, 0, (JobListener){on_watch_event, on_watch_end, feed}, &feed->watch,
                     &err) < 0)
        on_watch_end(feed, &(JobEnd){.error = err.message});
}

static void feed_complain(Feed *feed, const char *complaint) {
    if (text_equal(complaint, feed->complaint))
        return;
    if (complaint)
        log_warning("%s: %s", feed->project->name, complaint);
    else
        log_info("%s: fetching works again", feed->project->name);
    text_assign(&feed->complaint, complaint);
}

static void refs_add(json_t *refs, const char *ref) {
    if (text_after(ref, "refs/") && !json_has_string(refs, ref))
        json_array_append_new(refs, json_text(ref));
}

/* NULL if there is nothing to fetch. */
static json_t *fetch_spec_new(const Feed *feed) {
    const Project *project = feed->project;
    SCOPED(json_release) json_t *spec = engine_spec(feed->engine, "fetch", project);
    json_t *refs = json_array(), *subjects = json_array();
    Db *db = feed->engine->db;

    db_begin(db);
    json_t *requests = signal_requests(db, project->name);
    SCOPED(json_release) json_t *open = incidents_open_refs(db, project->name);
    /* First, because the rules that a fix is measured by come from it. */
    if (feed->poll_wanted || json_array_size(open) > 0)
        refs_add(refs, project->ref);
    FOR_EACH_ITEM (request, requests)
        refs_add(refs, json_get_label(request, "ref"));
    FOR_EACH_ITEM (row, open) {
        refs_add(refs, json_get_label(row, "ref"));
        json_array_append_new(subjects, upstream_subject(db, json_get_int(row, "id")));
    }
    db_rollback(db);

    json_object_update_new(spec, json_pack("{s:o, s:o, s:o, s:b}", "refs", refs, "subjects", subjects, "requests",
                                           requests, "is_poll", feed->poll_wanted));
    return json_array_size(refs) > 0 ? MOVE(spec) : NULL;
}

static void request_serve(Engine *engine, const char *project, const json_t *request, const JobEnd *end) {
    const char *ref = json_get_label(request, "ref");
    const json_t *answer = json_object_get(json_object_get(end->result, "tips"), ref);
    Signal signal = {.kind = SIGNAL_CHECK,
                     .project = project,
                     .source = json_get_label(request, "source"),
                     .ref = ref,
                     .sha = json_get_text(answer, "tip")};
    SignalReceipt receipt;
    Error err = {0};

    if (signal.sha && signal_take(engine, &signal, json_get_int(request, "id"), &receipt, &err) >= 0)
        return;
    const char *reason = signal.sha ? err.message : end->result ? json_get_label(answer, "error") : end->error;
    log_error("%s: %s opened no incident: %s", project, signal.source, reason);
    bool refused = signal.sha || json_get_bool(answer, "missing");
    signal_request_end(engine->db, json_get_int(request, "id"), refused ? INTAKE_REFUSED : INTAKE_FAILED, reason);
}

static int fetch_record(const Feed *feed, const json_t *spec, const JobEnd *end, Error *err) {
    const Project *project = feed->project;
    const json_t *tips = json_object_get(end->result, "tips");
    Db *db = feed->engine->db;

    db_begin(db);
    FOR_EACH_ITEM (item, json_object_get(end->result, "measures"))
        upstream_note_fetch(db, json_object_get(item, "subject"), json_object_get(item, "measure"));
    FOR_EACH_ITEM (subject, json_object_get(spec, "subjects"))
        if (json_get_bool(json_object_get(tips, json_get_label(subject, "ref")), "missing"))
            upstream_note_missing(db, json_get_int(subject, "id"));
    FOR_EACH_ITEM (request, json_object_get(spec, "requests"))
        request_serve(feed->engine, project->name, request, end);

    Signal poll = {.kind = SIGNAL_FAILURE,
                   .project = project->name,
                   .source = "poll",
                   .ref = project->ref,
                   .sha = json_get_text(json_object_get(tips, project->ref), "tip")};
    if (json_get_bool(spec, "is_poll") && project->poll_check && poll.sha &&
        !incident_covers_tip(db, poll.project, poll.ref, poll.sha))
        (void) signal_take(feed->engine, &poll, 0, &(SignalReceipt){0}, IGNORE_ERROR("the next poll tries again"));
    engine_wake(feed->engine);
    return db_commit(db, err);
}

static void on_fetch_end(void *userdata, const JobEnd *end) {
    Feed *feed = userdata;
    SCOPED(json_release) json_t *spec = MOVE(feed->fetch_spec);
    Error err = {0};

    int r = end->lost ? error_set(&err, -EIO, "%s", end->error) : fetch_record(feed, spec, end, &err);
    const json_t *tip = json_object_get(json_object_get(end->result, "tips"), feed->project->ref);
    if (r < 0 || !end->result || tip)
        feed_complain(feed, r < 0 ? err.message : !end->result ? end->error : json_get_text(tip, "error"));
    runner_release(&feed->fetch);
    if (r >= 0) {
        feed_advance(feed);
        return;
    }
    feed->fetch_wanted = true;
    feed_retry_later(feed);
}

static void feed_advance(Feed *feed) {
    Error err = {0};

    if (feed->fetch || !feed->fetch_wanted)
        return;
    feed->fetch_spec = fetch_spec_new(feed);
    feed->fetch_wanted = feed->poll_wanted = false;
    if (feed->fetch_spec && runner_start(feed->engine->event, feed->fetch_spec, FETCH_TIMEOUT,
                                         (JobListener){NULL, on_fetch_end, feed}, &feed->fetch, &err) < 0) {
        json_release(&feed->fetch_spec);
        feed_complain(feed, err.message);
        feed->fetch_wanted = true;
        feed_retry_later(feed);
    }
}

void feed_fetch(Engine *engine, const char *project, bool is_poll) {
    for (Feed *feed = engine->feeds; feed; feed = feed->next)
        if (text_equal(feed->project->name, project)) {
            feed->fetch_wanted = true;
            feed->poll_wanted = feed->poll_wanted || is_poll;
            (void) sd_event_source_set_enabled(feed->on_wanted, SD_EVENT_ONESHOT);
        }
}

int64_t feed_request(Engine *engine, const char *project, const char *source, const char *ref) {
    feed_fetch(engine, project, false);
    return signal_save(engine->db, &(SignalRow){.project = project, .source = source, .ref = ref});
}

static int on_schedule(void *userdata, const Signal *signal, Error *err) {
    Engine *engine = userdata;

    if (signal->kind == SIGNAL_POLL) {
        feed_fetch(engine, signal->project, true);
        return 0;
    }
    db_begin(engine->db);
    (void) feed_request(engine, signal->project, signal->source, signal->ref);
    return db_commit(engine->db, err);
}

static int on_wanted(sd_event_source *source, void *feed) {
    (void) source;
    feed_advance(feed);
    return 0;
}

static int on_retry(sd_event_source *source, uint64_t usec, void *userdata) {
    Feed *feed = userdata;

    (void) source, (void) usec;
    if (!feed->watch && feed->project->watch.path)
        watch_start(feed);
    feed_advance(feed);
    return 0;
}

int feeds_start(Engine *engine, Error *err) {
    FOR_EACH_PROJECT (project, engine) {
        Feed *feed = xalloc(sizeof *feed);
        *feed = (Feed){.next = engine->feeds,
                       .engine = engine,
                       .project = project,
                       .fetch_wanted = true,
                       .watch_pending = project->watch.path != NULL};
        engine->feeds = feed;
        FOR_EACH_PAIR (stage_name, stage, project->stages)
            if (stage_type(stage)->configured)
                stage_type(stage)->configured(engine->state, stage);
        int r = sd_event_add_time(engine->event, &feed->on_retry, CLOCK_MONOTONIC, 0, USEC_PER_MSEC, on_retry, feed);
        if (r >= 0)
            r = sd_event_add_defer(engine->event, &feed->on_wanted, on_wanted, feed);
        if (r >= 0)
            r = sd_event_source_set_enabled(feed->on_wanted, SD_EVENT_OFF);
        if (r >= 0)
            r = schedule_start(engine->event, engine->state, project, (SignalSink){on_schedule, engine},
                               &feed->schedule, err);
        if (r < 0)
            return error_add(err, r, "project '%s'", project->name);
    }
    feeds_announce_if_ready(engine);
    return 0;
}

void feeds_stop(Engine *engine) {
    while (engine->feeds) {
        Feed *feed = engine->feeds;
        engine->feeds = feed->next;
        schedule_free(feed->schedule);
        runner_release(&feed->fetch);
        runner_release(&feed->watch);
        sd_event_source_disable_unref(feed->on_wanted);
        sd_event_source_disable_unref(feed->on_retry);
        json_decref(feed->fetch_spec);
        free(feed->complaint);
        free(feed);
    }
}
