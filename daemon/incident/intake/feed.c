#include "incident/intake/feed.h"

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/intake/intake.h"
#include "incident/lifecycle/upstream.h"
#include "stages/promote/release/volume.h"
#include "stages/promote/stage.h"

#define FETCH_TIMEOUT USEC_PER_HOUR
#define RETRY_FIRST USEC_PER_SEC
#define RETRY_LONGEST (5 * USEC_PER_MINUTE)

struct Feed {
    Feed *next;
    Engine *engine;
    const Project *project;
    const char *name;
    Schedule *schedule;

    Runner *fetch;
    json_t *fetch_spec;
    bool fetch_wanted, poll_wanted;
    char *complaint; /* The last fetch's failure, so that it is logged once and not at every poll. */

    Runner *watch;
    bool watch_pending; /* The daemon is not ready until this watcher is, or has failed. */

    sd_event_source *on_retry;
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
        log_info("%s: %s", feed->name, json_get_label(event, "text"));
    if (!text_equal(name, "tree"))
        return;

    Signal signal = {.kind = SIGNAL_FILES,
                     .project = feed->name,
                     .source = "files",
                     .ref = json_get_label(event, "ref"),
                     .sha = json_get_label(event, "sha"),
                     .tree = json_get_label(event, "tree"),
                     .edited = json_get_bool(event, "edited")};
    SignalSink sink = intake_sink(feed->engine);
    SignalReceipt receipt;
    Error err = {0};
    feed->retry_usec = 0;
    if (sink.deliver(sink.userdata, &signal, &receipt, &err) < 0)
        log_error("%s: a file event opened no incident: %s", feed->name, err.message);
}

static void on_watch_end(void *userdata, const JobEnd *end) {
    Feed *feed = userdata;

    feed_retry_later(feed);
    log_error("%s: the file watcher stopped: %s; starting it again in %s", feed->name, end->error ?: "no reason",
              duration_text(feed->retry_usec).text);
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
        log_warning("%s: %s", feed->name, complaint);
    else
        log_info("%s: fetching works again", feed->name);
    free(feed->complaint);
    feed->complaint = complaint ? xstrdup(complaint) : NULL;
}

static void on_fetch_end(void *userdata, const JobEnd *end) {
    Feed *feed = userdata;
    SCOPED(json_release) json_t *spec = MOVE(feed->fetch_spec);
    Error err = {0};

    int r = end->lost ? error_set(&err, -EIO, "%s", end->error) : upstream_record(feed->engine, spec, end, &err);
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
    feed->fetch_spec = upstream_spec(feed->engine, feed->project, feed->poll_wanted);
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
        if (text_equal(feed->name, project)) {
            feed->fetch_wanted = true;
            feed->poll_wanted = feed->poll_wanted || is_poll;
            feed_advance(feed);
        }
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
    const char *stage_name;
    json_t *stage;

    FOR_EACH_PROJECT (project, engine) {
        Feed *feed = xalloc(sizeof *feed);
        *feed = (Feed){.next = engine->feeds,
                       .engine = engine,
                       .project = project,
                       .name = project->name,
                       .fetch_wanted = true,
                       .watch_pending = project->watch.path != NULL};
        engine->feeds = feed;
        json_object_foreach (project->stages, stage_name, stage)
            if (stage_type(stage) == &stage_release)
                volume_remember(engine->state, json_get_label(stage, "path"));
        int r = sd_event_add_time(engine->event, &feed->on_retry, CLOCK_MONOTONIC, 0, USEC_PER_MSEC, on_retry, feed);
        if (r >= 0)
            r = schedule_start(engine->event, engine->state, project, intake_sink(engine), &feed->schedule, err);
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
        if (feed->schedule)
            schedule_free(feed->schedule);
        runner_release(&feed->fetch);
        runner_release(&feed->watch);
        sd_event_source_disable_unref(feed->on_retry);
        json_decref(feed->fetch_spec);
        free(feed->complaint);
        free(feed);
    }
}
