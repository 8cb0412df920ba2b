#include "incident/output/notify.h"

#include <time.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/output/view.h"
#include "store/records/notifications.h"

#define HEADLINES_PER_ROUND 100
#define LONGEST_REPORT (7 * USEC_PER_DAY)
#define RETRY_USEC (2 * USEC_PER_SEC)

struct Sending {
    Sending *next;
    Engine *engine;
    Notification notification;
    Runner *runner;
};

static bool channel_wants(const json_t *channel, const char *event, const char *project) {
    const json_t *projects = json_object_get(channel, "projects");

    return json_has_string(json_object_get(channel, "events"), event) &&
           (!projects || (project && json_has_string(projects, project)));
}

static void incident_announce(Engine *engine, const json_t *headline) {
    const char *event = json_get_label(headline, "event");
    json_t *entry = report_entry(engine, json_get_int(headline, "subject"));
    SCOPED(json_release) json_t *message = json_pack("{s:o*}", "incident", entry);
    bool waits = text_equal(event, "waiting");

    /* A wait that ends by itself, or has ended, is no news. */
    if (!entry || (waits && !*json_get_label(entry, "next")))
        return;
    SCOPED(memory_release)
    char *key = waits ? headline_question_key(engine->db, json_get_int(entry, "id"), json_get_label(entry, "stage"),
                                              json_get_label(entry, "digest"))
                      : NULL;
    if (!waits)
        json_object_update_new(entry, json_pack("{s:s, s:O, s:O, s:s}", "state", event, "stage",
                                                json_object_get(headline, "stage"), "reason",
                                                json_object_get(headline, "reason"), "next", ""));
    FOR_EACH_PAIR (name, channel, json_object_get(engine->config, "notify"))
        if (channel_wants(channel, event, json_get_text(entry, "project")))
            notification_queue(engine->db, name, event, (uint64_t) json_get_int(headline, "time"), key, message);
}

static void alert_announce(Engine *engine, const json_t *headline) {
    json_t *alert = headline_alert(engine->db, json_get_int(headline, "subject"));
    SCOPED(json_release) json_t *message = json_pack("{s:o*}", "alert", alert);
    const char *broken = text_equal(json_get_text(alert, "kind"), "notify") ? json_get_text(alert, "subject") : NULL;

    FOR_EACH_PAIR (name, channel, json_object_get(engine->config, "notify"))
        if (alert && !text_equal(name, broken) && channel_wants(channel, "alert", json_get_text(alert, "project")))
            notification_queue(engine->db, name, "alert", (uint64_t) json_get_int(headline, "time"), NULL, message);
}

/* The first time after 'usec' that the local clock shows the time of day. */
static uint64_t report_due(const char *time_of_day, uint64_t usec) {
    time_t after = (time_t) (usec / USEC_PER_SEC);
    unsigned minutes = 0;
    struct tm day = {0};

    (void) time_of_day_parse(time_of_day, &minutes, IGNORE_ERROR("the loader checked it"));
    localtime_r(&after, &day);
    time_t due = mktime(&(struct tm){.tm_year = day.tm_year,
                                     .tm_mon = day.tm_mon,
                                     .tm_mday = day.tm_mday + (day.tm_hour * 60 + day.tm_min >= (int) minutes),
                                     .tm_hour = (int) minutes / 60,
                                     .tm_min = (int) minutes % 60,
                                     .tm_isdst = -1});
    /* An hour that the clocks repeat can give a time that has passed. */
    return (uint64_t) (due > after ? due : after + 60) * USEC_PER_SEC;
}

/* Each report starts where the last one ended, so that a morning on which darnd was down is made up for. */
static uint64_t report_collect(Engine *engine, const char *name, const json_t *channel) {
    const char *time_of_day = json_get_text(channel, "report");
    uint64_t now = realtime_usec();

    if (!time_of_day)
        return UINT64_MAX;
    uint64_t last = channel_reported(engine->db, name);
    bool is_known = last > 0 && last < now + USEC_PER_DAY;
    if (is_known && report_due(time_of_day, last) > now)
        return report_due(time_of_day, last);

    Period period = {.since = !is_known || now > last + LONGEST_REPORT ? now - LONGEST_REPORT : last, .until = now};
    if (is_known) {
        SCOPED(json_release)
        json_t *message =
            json_pack("{s:o}", "report", report_build(engine, period, json_object_get(channel, "projects")));
        notification_queue(engine->db, name, "report", now, NULL, message);
    }
    channel_set_reported(engine->db, name, now);
    return report_due(time_of_day, now);
}

/* Queues the messages of the headlines, and the reports that are due. Returns when to look again, or UINT64_MAX. */
static uint64_t messages_queue(Engine *engine) {
    SCOPED(json_release) json_t *headlines = headlines_take(engine->db, HEADLINES_PER_ROUND);
    uint64_t next = json_array_size(headlines) == HEADLINES_PER_ROUND ? realtime_usec() : UINT64_MAX;

    FOR_EACH_ITEM (headline, headlines) {
        if (text_equal(json_get_text(headline, "event"), "alert"))
            alert_announce(engine, headline);
        else
            incident_announce(engine, headline);
    }
    FOR_EACH_PAIR (name, channel, json_object_get(engine->config, "notify")) {
        uint64_t due = report_collect(engine, name, channel);
        next = due < next ? due : next;
    }
    return next;
}

static void sending_free(Sending *sending) {
    LIST_UNLINK(&sending->engine->sendings, sending);
    runner_release(&sending->runner);
    notification_release(&sending->notification);
    free(sending);
}

static bool is_sending(const Engine *engine, const char *channel) {
    for (const Sending *sending = engine->sendings; sending; sending = sending->next)
        if (text_equal(sending->notification.channel, channel))
            return true;
    return false;
}

static void on_send_end(void *userdata, const JobEnd *end) {
    Sending *sending = userdata;
    Engine *engine = sending->engine;
    const char *error = end->result ? json_get_text(end->result, "error") : end->error ?: "the job was lost";

    db_begin(engine->db);
    if (error)
        notification_failed(engine->db, &sending->notification, error, (uint64_t) json_get_int(end->result, "wait"),
                            json_get_bool(end->result, "hopeless"));
    else
        notification_sent(engine->db, &sending->notification);
    db_commit_or_log(engine->db, "cannot store what became of a notification");
    sending_free(sending);
    engine_wake(engine);
}

/* Takes the notification. */
static void sending_start(Engine *engine, Notification notification) {
    json_t *channel = json_object_get(json_object_get(engine->config, "notify"), notification.channel);
    json_t *message = json_pack("{s:I, s:s, s:s}", "id", (json_int_t) notification.id, "event", notification.event,
                                "time", timestamp_text(notification.time).text);
    SCOPED(json_release) json_t *spec = engine_spec(engine, "notify", NULL);
    Sending *sending = xalloc(sizeof *sending);
    Error err = {0};

    *sending = (Sending){engine->sendings, engine, notification, NULL};
    engine->sendings = sending;
    json_object_update(message, notification.message);
    json_object_set_new(spec, "message", message);
    json_object_set(spec, "channel", channel);
    if (runner_start(engine->event, spec, (uint64_t) json_get_int(channel, "timeout") + USEC_PER_MINUTE,
                     (JobListener){NULL, on_send_end, sending}, &sending->runner, &err) < 0)
        on_send_end(sending, &(JobEnd){.error = err.message});
}

void notify_advance(Engine *engine) {
    json_t *channels = json_object_get(engine->config, "notify");
    size_t count = 0;
    Error err = {0};

    if (json_object_size(channels) == 0)
        return;
    SCOPED(memory_release) Notification *due = xalloc(json_object_size(channels) * sizeof *due);
    db_begin(engine->db);
    uint64_t again = messages_queue(engine);
    FOR_EACH_PAIR (name, channel, channels) {
        uint64_t ready = is_sending(engine, name) ? UINT64_MAX : notification_try(engine->db, name, &due[count]);
        if (ready == 0)
            count++;
        else if (ready < again)
            again = ready;
    }
    if (db_commit(engine->db, &err) < 0) {
        log_error("cannot plan notifications: %s; trying again shortly", err.message);
        again = realtime_usec() + RETRY_USEC;
        while (count > 0)
            notification_release(&due[--count]);
    }
    engine_wake_at(engine, again);
    for (size_t i = 0; i < count; i++)
        sending_start(engine, due[i]);
}

void notify_stop(Engine *engine) {
    while (engine->sendings)
        sending_free(engine->sendings);
}
