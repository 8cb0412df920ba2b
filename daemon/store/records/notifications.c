#include "store/records/notifications.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/log.h"
#include "base/text.h"
#include "store/query.h"

/* For each channel. As many finished ones are kept, for their keys. */
#define MOST_PENDING 1000
/* After a failure. It doubles with each, up to about an hour. */
#define PAUSE USEC_PER_SEC
#define MOST_DOUBLINGS 12
#define LONGEST_REST USEC_PER_HOUR
#define TRIES_BEFORE_ALERT 3
/* Messages keep their order until one has failed this often. Then it lets the others pass. */
#define TRIES_IN_ORDER 5
/* A message is given up once it is this old and has failed this often, so downtime alone loses none. */
#define PATIENCE USEC_PER_DAY
#define LEAST_TRIES 10

/* Its 'row' is NULL if the channel has none pending. */
static Notification notification_next(Db *db, const char *channel) {
    json_t *row =
        db_row(db,
               "SELECT n.*, iif(event = 'test', due, max(due, rests)) AS ready FROM notifications n"
               " JOIN channels ON name = channel WHERE n.id = (SELECT id FROM notifications WHERE channel = ?1"
               " AND result IS NULL ORDER BY event <> 'test', tries >= ?2, iif(tries >= ?2, due, 0), id LIMIT 1)",
               DB_TEXT(channel), DB_INT(TRIES_IN_ORDER));

    return ROW_READ(Notification, row, FIELD(Notification, id), FIELD(Notification, tries),
                    FIELD_LABEL(Notification, channel), FIELD_LABEL(Notification, event), FIELD(Notification, error),
                    FIELD(Notification, time), FIELD(Notification, ready), FIELD(Notification, message));
}

void channels_configure(Db *db, const json_t *channels) {
    SCOPED(json_release) json_t *names = json_array();

    FOR_EACH_PAIR (name, channel, channels) {
        json_array_append_new(names, json_string(name));
        db_run(db, "INSERT INTO channels (name) VALUES (?) ON CONFLICT DO UPDATE SET reported = iif(?, reported, NULL)",
               DB_TEXT(name), DB_INT(json_object_get(channel, "report") != NULL));
    }
    db_run(db, "DELETE FROM channels WHERE name NOT IN (SELECT value FROM json_each(?))", DB_JSON(names));
    db_run(db, "DELETE FROM headlines WHERE NOT EXISTS (SELECT 1 FROM channels)");
    db_run(db,
           "UPDATE alerts SET closed = ? WHERE kind = 'notify' AND closed IS NULL"
           " AND subject NOT IN (SELECT name FROM channels)",
           DB_INT(realtime_usec()));
    /* Whatever was wrong may have been put right. */
    db_run(db, "UPDATE notifications SET due = 0 WHERE result IS NULL AND due > 0");
}

json_t *channels_view(Db *db, const json_t *channels) {
    json_t *rows = db_rows(db, "SELECT name, sent, error, (SELECT count(*) FROM notifications WHERE channel = c.name"
                               " AND result IS NULL) AS pending, coalesce((SELECT value FROM tallies t"
                               " WHERE t.name = 'notifications_total' AND a = c.name AND b = 'dropped'), 0) AS dropped"
                               " FROM channels c ORDER BY name");

    FOR_EACH_ITEM (row, rows) {
        const char *name = json_get_label(row, "name");
        SCOPED(notification_release) Notification next = notification_next(db, name);
        json_set_text(row_spell_time(row, "sent"), "type", json_get_text(json_object_get(channels, name), "type"));
        json_set_text(row, "next_try", next.error && next.ready > 0 ? timestamp_text(next.ready).text : NULL);
    }
    return rows;
}

uint64_t channel_reported(Db *db, const char *channel) {
    return (uint64_t) db_number(db, "SELECT reported FROM channels WHERE name = ?", DB_TEXT(channel));
}

void channel_set_reported(Db *db, const char *channel, uint64_t usec) {
    db_run(db, "UPDATE channels SET reported = ? WHERE name = ?", DB_INT(usec), DB_TEXT(channel));
}

json_t *headlines_take(Db *db, int64_t limit) {
    json_t *headlines = db_rows(db, "SELECT * FROM headlines ORDER BY id LIMIT ?", DB_INT(limit));

    FOR_EACH_ITEM (headline, headlines)
        db_run(db, "DELETE FROM headlines WHERE id = ?", DB_INT(json_get_int(headline, "id")));
    return headlines;
}

json_t *headline_alert(Db *db, int64_t alert) {
    return db_row(db,
                  "SELECT kind, subject, text, incident, project FROM alerts a"
                  " LEFT JOIN incidents i ON i.id = a.incident WHERE a.id = ?",
                  DB_INT(alert));
}

char *headline_question_key(Db *db, int64_t incident, const char *stage, const char *digest) {
    SCOPED(json_release)
    json_t *row = db_row(db,
                         "SELECT race, (SELECT max(time) FROM approvals WHERE incident = ?1) AS answered"
                         " FROM incidents WHERE id = ?1",
                         DB_INT(incident));

    return xformat("%" PRId64 " %" PRId64 " %" PRId64 " %s %s", incident, json_get_int(row, "race"),
                   json_get_int(row, "answered"), stage, digest);
}

int64_t notification_queue(Db *db, const char *channel, const char *event, uint64_t time, const char *key,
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

static uint64_t retry_time(const Notification *notification) {
    return realtime_usec() + backoff_usec(PAUSE, notification->tries, MOST_DOUBLINGS);
}

uint64_t notification_try(Db *db, const char *channel, Notification *ret_notification) {
    SCOPED(notification_release) Notification next = notification_next(db, channel);

    if (!next.row)
        return UINT64_MAX;
    if (next.ready > realtime_usec())
        return next.ready;
    db_run(db, "UPDATE notifications SET tries = tries + 1, due = ? WHERE id = ?", DB_INT(retry_time(&next)),
           DB_INT(next.id));
    *ret_notification = MOVE(next);
    return 0;
}

static void notification_finish(Db *db, int64_t id, const char *error) {
    db_run(db,
           "UPDATE notifications SET result = iif(?1 IS NULL, 'sent', 'dropped'), error = ?1, message_json = NULL"
           " WHERE id = ?2",
           DB_TEXT(error), DB_INT(id));
}

void notification_sent(Db *db, const Notification *notification) {
    const char *channel = notification->channel;
    uint64_t now = realtime_usec();

    notification_finish(db, notification->id, NULL);
    db_run(db, "UPDATE channels SET sent = ?, error = NULL, rests = 0 WHERE name = ?", DB_INT(now), DB_TEXT(channel));
    db_run(db, "UPDATE notifications SET due = 0 WHERE channel = ? AND result IS NULL AND due > 0", DB_TEXT(channel));
    db_run(db, "UPDATE alerts SET closed = ? WHERE kind = 'notify' AND subject = ? AND closed IS NULL", DB_INT(now),
           DB_TEXT(channel));
}

static void alert_open(Db *db, const char *channel, const char *error) {
    if (db_number(db, "UPDATE alerts SET text = ? WHERE kind = 'notify' AND subject = ? AND closed IS NULL RETURNING 1",
                  DB_TEXT(error), DB_TEXT(channel)))
        return;
    db_run(db, "INSERT INTO alerts (time, kind, subject, text) VALUES (?, 'notify', ?, ?)", DB_INT(realtime_usec()),
           DB_TEXT(channel), DB_TEXT(error));
    log_about(LOG_ERR, &(LogFields){.message_id = LOG_ID_ALERT}, "notifications fail for the channel %s: %s", channel,
              error);
}

void notification_failed(Db *db, const Notification *notification, const char *error, uint64_t wait_usec,
                         bool hopeless) {
    const char *channel = notification->channel;
    uint64_t now = realtime_usec();
    int64_t id = notification->id, tries = notification->tries + 1;
    bool is_test = text_equal(notification->event, "test");
    bool given_up = is_test || hopeless || (tries >= LEAST_TRIES && now > notification->time + PATIENCE);

    if (given_up || !text_equal(error, notification->error))
        log_warning("channel %s: notification %" PRId64 " (%s) %s: %s", channel, id, notification->event,
                    given_up ? "is dropped" : "will be tried again", error);
    db_run(db, "UPDATE notifications SET error = ?, due = ? WHERE id = ?", DB_TEXT(error),
           DB_INT(retry_time(notification)), DB_INT(id));
    db_run(db, "UPDATE channels SET error = ?, rests = ? WHERE name = ?", DB_TEXT(error),
           DB_INT(now + MIN(wait_usec, LONGEST_REST)), DB_TEXT(channel));
    if (given_up)
        notification_finish(db, id, error);
    if (!is_test && (given_up || tries >= TRIES_BEFORE_ALERT))
        alert_open(db, channel, error);
}

int notification_test_outcome(Db *db, int64_t id, Error *err) {
    SCOPED(json_release) json_t *row = db_row(db, "SELECT result, error FROM notifications WHERE id = ?", DB_INT(id));
    const char *error = row ? json_get_text(row, "error") : "the channel was removed";

    return error ? error_set(err, -EALREADY, "%s", error) : json_get_text(row, "result") != NULL;
}
