/* Decides which channel hears of what. */
#include <inttypes.h>
#include <time.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "incident/output/notify.h"
#include "incident/output/report.h"

/* For each channel. As many finished ones are kept, for their keys. */
#define MOST_PENDING 1000
#define HEADLINES_PER_ROUND 100
#define LONGEST_REPORT (7 * USEC_PER_DAY)

/* A message whose key the channel has seen is not repeated. */
static int64_t message_queue(Db *db, const char *channel, const char *event, uint64_t time, const char *key,
                             const json_t *message) {
    int64_t id = db_number(db,
                           "INSERT OR IGNORE INTO notifications (channel, time, event, key, message_json)"
                           " VALUES (?, ?, ?, ?, ?) RETURNING id",
                           DB_TEXT(channel), DB_INT(time), DB_TEXT(event), DB_TEXT(key), DB_JSON(message));

    if (db_number(db,
                  "UPDATE notifications SET result = 'dropped', error = 'the queue was full', message_json = NULL"
                  " WHERE id IN (SELECT id FROM notifications WHERE channel = ? AND result IS NULL"
                  " ORDER BY id DESC LIMIT -1 OFFSET ?) RETURNING 1",
                  DB_TEXT(channel), DB_INT(MOST_PENDING)))
        log_warning("channel %s: %d notifications are pending, so the oldest is dropped", channel, MOST_PENDING);
    db_run(db,
           "DELETE FROM notifications WHERE id IN (SELECT id FROM notifications WHERE channel = ?"
           " AND result IS NOT NULL ORDER BY id DESC LIMIT -1 OFFSET ?)",
           DB_TEXT(channel), DB_INT(MOST_PENDING));
    return id;
}

int64_t notify_test(Db *db, const char *channel) {
    return message_queue(db, channel, "test", realtime_usec(), NULL, NULL);
}

static bool channel_wants(const json_t *channel, const char *event, const char *project) {
    const json_t *projects = json_object_get(channel, "projects");

    return json_has_string(json_object_get(channel, "events"), event) &&
           (!projects || (project && json_has_string(projects, project)));
}

/* An incident waits anew whenever upstream moves. The question is new only for another patch or stage, or once it has
 * been answered. */
static char *question_key(Db *db, const json_t *entry) {
    SCOPED(json_release)
    json_t *row = db_row(db,
                         "SELECT race, (SELECT max(time) FROM approvals WHERE incident = ?1) AS answered"
                         " FROM incidents WHERE id = ?1",
                         DB_INT(json_get_int(entry, "id")));

    return xformat("%" PRId64 " %" PRId64 " %" PRId64 " %s %s", json_get_int(entry, "id"), json_get_int(row, "race"),
                   json_get_int(row, "answered"), json_get_label(entry, "stage"), json_get_label(entry, "digest"));
}

static void incident_announce(Engine *engine, const json_t *headline) {
    const char *event = json_get_label(headline, "event"), *name;
    json_t *entry = report_entry(engine, json_get_int(headline, "subject")), *channel;
    SCOPED(json_release) json_t *message = json_pack("{s:o*}", "incident", entry);
    bool waits = text_equal(event, "waiting");

    /* A wait that ends by itself, or has ended, is no news. */
    if (!entry || (waits && !*json_get_label(entry, "next")))
        return;
    SCOPED(memory_release) char *key = waits ? question_key(engine->db, entry) : NULL;
    if (!waits)
        json_object_update_new(entry, json_pack("{s:s, s:O, s:O, s:s}", "state", event, "stage",
                                                json_object_get(headline, "stage"), "reason",
                                                json_object_get(headline, "reason"), "next", ""));
    json_object_foreach (json_object_get(engine->config, "notify"), name, channel)
        if (channel_wants(channel, event, json_get_text(entry, "project")))
            message_queue(engine->db, name, event, (uint64_t) json_get_int(headline, "time"), key, message);
}

static void alert_announce(Engine *engine, const json_t *headline) {
    json_t *alert = db_row(engine->db,
                           "SELECT kind, subject, text, incident, project FROM alerts a"
                           " LEFT JOIN incidents i ON i.id = a.incident WHERE a.id = ?",
                           DB_INT(json_get_int(headline, "subject")));
    SCOPED(json_release) json_t *message = json_pack("{s:o*}", "alert", alert);
    const char *broken = text_equal(json_get_text(alert, "kind"), "notify") ? json_get_text(alert, "subject") : NULL;
    const char *name;
    json_t *channel;

    json_object_foreach (json_object_get(engine->config, "notify"), name, channel)
        if (alert && !text_equal(name, broken) && channel_wants(channel, "alert", json_get_text(alert, "project")))
            message_queue(engine->db, name, "alert", (uint64_t) json_get_int(headline, "time"), NULL, message);
}

/* The first time after 'usec' that the local clock shows the time of day. */
static uint64_t report_due(const char *time_of_day, uint64_t usec) {
    time_t after = (time_t) (usec / USEC_PER_SEC);
    unsigned minutes = 0;
    struct tm day = {0};

    (void) time_of_day_parse(time_of_day, &minutes, &(Error){0});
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
    uint64_t last = (uint64_t) db_number(engine->db, "SELECT reported FROM channels WHERE name = ?", DB_TEXT(name));
    bool is_known = last > 0 && last < now + USEC_PER_DAY;
    if (is_known && report_due(time_of_day, last) > now)
        return report_due(time_of_day, last);

    Period period = {.since = !is_known || now > last + LONGEST_REPORT ? now - LONGEST_REPORT : last, .until = now};
    if (is_known) {
        SCOPED(json_release)
        json_t *message =
            json_pack("{s:o}", "report", report_build(engine, period, json_object_get(channel, "projects")));
        message_queue(engine->db, name, "report", now, NULL, message);
    }
    db_run(engine->db, "UPDATE channels SET reported = ? WHERE name = ?", DB_INT(now), DB_TEXT(name));
    return report_due(time_of_day, now);
}

uint64_t notify_collect(Engine *engine) {
    SCOPED(json_release)
    json_t *headlines = db_rows(engine->db, "SELECT * FROM headlines ORDER BY id LIMIT ?", DB_INT(HEADLINES_PER_ROUND));
    uint64_t next = json_array_size(headlines) == HEADLINES_PER_ROUND ? realtime_usec() : UINT64_MAX;
    const char *name;
    json_t *channel;

    FOR_EACH_ITEM (headline, headlines) {
        if (text_equal(json_get_text(headline, "event"), "alert"))
            alert_announce(engine, headline);
        else
            incident_announce(engine, headline);
        db_run(engine->db, "DELETE FROM headlines WHERE id = ?", DB_INT(json_get_int(headline, "id")));
    }
    json_object_foreach (json_object_get(engine->config, "notify"), name, channel) {
        uint64_t due = report_collect(engine, name, channel);
        next = due < next ? due : next;
    }
    return next;
}
