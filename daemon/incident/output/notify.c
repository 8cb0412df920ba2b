#include "incident/output/notify.h"

#include <inttypes.h>

#include "base/backoff.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"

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

typedef struct Sending {
    struct Sending *next;
    Engine *engine;
    json_t *row; /* As it was before this try. */
    Runner *runner;
} Sending;

struct Notifier {
    Sending *sendings;
    sd_event_source *on_due;
};

static void sending_free(Sending *sending) {
    Sending **link = &sending->engine->notifier->sendings;

    while (*link != sending)
        link = &(*link)->next;
    *link = sending->next;
    runner_release(&sending->runner);
    json_decref(sending->row);
    free(sending);
}

static bool is_sending(const Notifier *notifier, const char *channel) {
    for (const Sending *sending = notifier->sendings; sending; sending = sending->next)
        if (text_equal(json_get_text(sending->row, "channel"), channel))
            return true;
    return false;
}

static uint64_t backoff_until(const json_t *row) {
    return realtime_usec() + backoff_usec(PAUSE, json_get_int(row, "tries"), MOST_DOUBLINGS);
}

static void message_finish(Db *db, const json_t *row, const char *error) {
    db_run(db,
           "UPDATE notifications SET result = iif(?1 IS NULL, 'sent', 'dropped'), error = ?1, message_json = NULL"
           " WHERE id = ?2",
           DB_TEXT(error), DB_INT(json_get_int(row, "id")));
}

static void success_store(Db *db, const json_t *row) {
    const char *channel = json_get_label(row, "channel");
    uint64_t now = realtime_usec();

    message_finish(db, row, NULL);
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

static void failure_store(Db *db, const json_t *row, const json_t *result, const char *error) {
    const char *channel = json_get_label(row, "channel");
    uint64_t now = realtime_usec(), wait = (uint64_t) json_get_int(result, "wait");
    int64_t id = json_get_int(row, "id"), tries = json_get_int(row, "tries") + 1;
    bool is_test = text_equal(json_get_text(row, "event"), "test");
    bool given_up = is_test || json_get_bool(result, "hopeless") ||
                    (tries >= LEAST_TRIES && now > (uint64_t) json_get_int(row, "time") + PATIENCE);

    if (given_up || !text_equal(error, json_get_text(row, "error")))
        log_warning("channel %s: notification %" PRId64 " (%s) %s: %s", channel, id, json_get_label(row, "event"),
                    given_up ? "is dropped" : "will be tried again", error);
    db_run(db, "UPDATE notifications SET error = ?, due = ? WHERE id = ?", DB_TEXT(error), DB_INT(backoff_until(row)),
           DB_INT(id));
    db_run(db, "UPDATE channels SET error = ?, rests = ? WHERE name = ?", DB_TEXT(error),
           DB_INT(now + (wait < LONGEST_REST ? wait : LONGEST_REST)), DB_TEXT(channel));
    if (given_up)
        message_finish(db, row, error);
    if (!is_test && (given_up || tries >= TRIES_BEFORE_ALERT))
        alert_open(db, channel, error);
}

static void on_send_end(void *userdata, const JobEnd *end) {
    Sending *sending = userdata;
    Engine *engine = sending->engine;
    const char *error = end->result ? json_get_text(end->result, "error") : end->error ?: "the job was lost";
    Error err = {0};

    db_begin(engine->db);
    if (error)
        failure_store(engine->db, sending->row, end->result, error);
    else
        success_store(engine->db, sending->row);
    if (db_commit(engine->db, &err) < 0)
        log_error("cannot store what became of a notification: %s", err.message);
    sending_free(sending);
    engine_wake(engine);
}

static void sending_start(Engine *engine, json_t *row) {
    json_t *channel = json_object_get(json_object_get(engine->config, "notify"), json_get_label(row, "channel"));
    json_t *message =
        json_pack("{s:O, s:O, s:s}", "id", json_object_get(row, "id"), "event", json_object_get(row, "event"), "time",
                  timestamp_text((uint64_t) json_get_int(row, "time")).text);
    SCOPED(json_release) json_t *spec = engine_spec(engine, "notify", NULL);
    Sending *sending = xalloc(sizeof *sending);
    Error err = {0};

    *sending = (Sending){engine->notifier->sendings, engine, json_incref(row), NULL};
    engine->notifier->sendings = sending;
    json_object_update(message, json_object_get(row, "message"));
    json_object_set_new(spec, "message", message);
    json_object_set(spec, "channel", channel);
    if (runner_start(engine->event, spec, (uint64_t) json_get_int(channel, "timeout") + USEC_PER_MINUTE,
                     (JobListener){NULL, on_send_end, sending}, &sending->runner, &err) < 0)
        on_send_end(sending, &(JobEnd){.error = err.message});
}

/* The message whose turn is next, with the time when it is 'ready'; or NULL. */
static json_t *message_next(Db *db, const char *channel) {
    return db_row(db,
                  "SELECT n.*, iif(event = 'test', due, max(due, rests)) AS ready FROM notifications n"
                  " JOIN channels ON name = channel WHERE n.id = (SELECT id FROM notifications WHERE channel = ?1"
                  " AND result IS NULL ORDER BY event <> 'test', tries >= ?2, iif(tries >= ?2, due, 0), id LIMIT 1)",
                  DB_TEXT(channel), DB_INT(TRIES_IN_ORDER));
}

/* Adds the channel's next message to 'due', with the try stored; or returns when to look again. */
static uint64_t channel_plan(Engine *engine, const char *channel, json_t *due) {
    SCOPED(json_release) json_t *row = is_sending(engine->notifier, channel) ? NULL : message_next(engine->db, channel);

    if (!row)
        return UINT64_MAX;
    if ((uint64_t) json_get_int(row, "ready") > realtime_usec())
        return (uint64_t) json_get_int(row, "ready");
    db_run(engine->db, "UPDATE notifications SET tries = tries + 1, due = ? WHERE id = ?", DB_INT(backoff_until(row)),
           DB_INT(json_get_int(row, "id")));
    json_array_append(due, row);
    return UINT64_MAX;
}

void notify_advance(Engine *engine) {
    SCOPED(json_release) json_t *due = json_array();
    json_t *channels = json_object_get(engine->config, "notify"), *channel;
    const char *name;
    Error err = {0};

    if (!engine->notifier || json_object_size(channels) == 0)
        return;
    db_begin(engine->db);
    uint64_t again = notify_collect(engine);
    json_object_foreach (channels, name, channel) {
        uint64_t ready = channel_plan(engine, name, due);
        again = ready < again ? ready : again;
    }
    if (db_commit(engine->db, &err) < 0) {
        log_error("cannot plan notifications: %s; trying again shortly", err.message);
        again = realtime_usec() + 2 * PAUSE;
        json_array_clear(due);
    }
    (void) sd_event_source_set_time(engine->notifier->on_due, again);
    (void) sd_event_source_set_enabled(engine->notifier->on_due, SD_EVENT_ONESHOT);
    FOR_EACH_ITEM (row, due)
        sending_start(engine, row);
}

static int on_due(sd_event_source *source, uint64_t usec, void *engine) {
    (void) source, (void) usec;
    notify_advance(engine);
    return 0;
}

int notify_start(Engine *engine, Error *err) {
    SCOPED(json_release) json_t *names = json_array();
    Db *db = engine->db;
    const char *name;
    json_t *channel;

    engine->notifier = xalloc(sizeof *engine->notifier);
    int r =
        sd_event_add_time(engine->event, &engine->notifier->on_due, CLOCK_REALTIME, 0, USEC_PER_MSEC, on_due, engine);
    if (r < 0)
        return error_add(err, r, "cannot add a timer");

    db_begin(db);
    json_object_foreach (json_object_get(engine->config, "notify"), name, channel) {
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
    return db_commit(db, err);
}

void notify_stop(Engine *engine) {
    if (!engine->notifier)
        return;
    while (engine->notifier->sendings)
        sending_free(engine->notifier->sendings);
    sd_event_source_disable_unref(engine->notifier->on_due);
    free(MOVE(engine->notifier));
}

static void time_set(json_t *row, const char *key, int64_t usec) {
    json_set_text(row, key, usec > 0 ? timestamp_text((uint64_t) usec).text : NULL);
}

json_t *notify_channels(Engine *engine) {
    json_t *rows =
        db_rows(engine->db, "SELECT name, sent, error, (SELECT count(*) FROM notifications WHERE channel = c.name"
                            " AND result IS NULL) AS pending, coalesce((SELECT value FROM tallies t"
                            " WHERE t.name = 'notifications_total' AND a = c.name AND b = 'dropped'), 0) AS dropped"
                            " FROM channels c ORDER BY name");

    FOR_EACH_ITEM (row, rows) {
        const char *name = json_get_label(row, "name");
        SCOPED(json_release) json_t *next = message_next(engine->db, name);
        json_set_text(row, "type",
                      json_get_text(json_object_get(json_object_get(engine->config, "notify"), name), "type"));
        time_set(row, "sent", json_get_int(row, "sent"));
        time_set(row, "next_try", json_get_text(next, "error") ? json_get_int(next, "ready") : 0);
    }
    return rows;
}
