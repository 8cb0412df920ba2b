#include "worker/relay.h"

#include "base/fs.h"
#include "base/text.h"
#include "incident/core/runner.h"
#include "job/remote/remote.h"

/* Events wait this long for more to send with them. Without any, darnd is still asked whether the work is wanted. */
#define GATHER_USEC (200 * USEC_PER_MSEC)
#define HEARTBEAT_USEC (5 * USEC_PER_SEC)
/* As JSON, a byte of text may take six. */
#define TEXT_LIMIT (REMOTE_PIECE_LIMIT / 16)
#define BATCH_BYTES (REMOTE_PIECE_LIMIT / 2)

typedef struct Relay {
    const Link *link;
    const char *folder;
    sd_event *event;
    sd_event_source *on_due;
    Runner *runner;
    json_t *pending;
    size_t pending_bytes;
    int64_t sent;
    int status;
    Error *err;
} Relay;

static void relay_release(Relay *relay) {
    runner_release(&relay->runner);
    sd_event_source_disable_unref(relay->on_due);
    sd_event_unref(relay->event);
    json_decref(relay->pending);
}

static void due_in(const Relay *relay, uint64_t usec) {
    (void) sd_event_source_set_time(relay->on_due, monotonic_usec() + usec);
    (void) sd_event_source_set_enabled(relay->on_due, SD_EVENT_ONESHOT);
}

static int accounts_write(const Relay *relay, const json_t *accounts) {
    SCOPED(memory_release) char *path = xformat("%s/ledger", relay->folder);

    return json_object_size(accounts) > 0 ? json_file_replace(AT_FDCWD, path, accounts, 0600, relay->err) : 0;
}

static void relay_flush(Relay *relay) {
    SCOPED(json_release) json_t *answer = NULL;
    SCOPED(json_release)
    json_t *body = json_pack("{s:I, s:O}", "from", (json_int_t) relay->sent, "events", relay->pending);

    if (relay->status >= 0)
        relay->status = link_call(relay->link, "events", body, &answer, relay->err);
    if (relay->status >= 0)
        relay->status = accounts_write(relay, json_object_get(answer, "accounts"));
    if (relay->status < 0)
        runner_kill(relay->runner);
    relay->sent += (int64_t) json_array_size(relay->pending);
    json_array_clear(relay->pending);
    relay->pending_bytes = 0;
    due_in(relay, HEARTBEAT_USEC);
}

static void relay_add(Relay *relay, json_t *event) {
    if (json_array_size(relay->pending) == 0)
        due_in(relay, GATHER_USEC);
    relay->pending_bytes += json_dumpb(event, NULL, 0, JSON_COMPACT);
    json_array_append_new(relay->pending, event);
    if (relay->pending_bytes >= BATCH_BYTES || json_array_size(relay->pending) >= REMOTE_EVENTS_PER_CALL)
        relay_flush(relay);
}

/* Half of an attempt's events are kept for those that are not output. */
static void output_add(Relay *relay, const json_t *event) {
    const char *text = json_get_label(event, "text");

    for (size_t left = strlen(text), size; left > 0 && relay->sent < REMOTE_EVENTS_PER_ATTEMPT / 2; left -= size) {
        const char *line_end = left > TEXT_LIMIT ? memrchr(text, '\n', TEXT_LIMIT) : NULL;
        json_t *piece = json_copy((json_t *) event);
        size = left <= TEXT_LIMIT ? left : line_end ? (size_t) (line_end - text) + 1 : TEXT_LIMIT;
        json_object_set_new(piece, "text", json_textn(text, size));
        relay_add(relay, piece);
        text += size;
    }
}

static void on_event(void *userdata, const char *name, const json_t *event) {
    Relay *relay = userdata;

    if (text_equal(name, "log"))
        output_add(relay, event);
    else
        relay_add(relay, json_copy((json_t *) event));
    /* Other repairs go by what darnd has heard of. */
    if (text_equal(name, "spend") || text_equal(name, "breaker"))
        relay_flush(relay);
}

static int on_due(sd_event_source *source, uint64_t usec, void *relay) {
    (void) source, (void) usec;
    relay_flush(relay);
    return 0;
}

static void on_end(void *userdata, const JobEnd *end) {
    Relay *relay = userdata;

    relay_flush(relay);
    if (relay->status >= 0 && !end->result)
        relay->status = error_set(relay->err, -EIO, "%s", end->error);
    (void) sd_event_exit(relay->event, 0);
}

int relay_run(const Link *link, const json_t *spec, Error *err) {
    SCOPED(relay_release)
    Relay relay = {.link = link, .folder = json_get_label(spec, "folder"), .pending = json_array(), .err = err};

    int r = sd_event_new(&relay.event);
    if (r >= 0)
        r = sd_event_add_time_relative(relay.event, &relay.on_due, CLOCK_MONOTONIC, HEARTBEAT_USEC, USEC_PER_MSEC,
                                       on_due, &relay);
    if (r >= 0)
        r = runner_start(relay.event, spec, 0, (JobListener){on_event, on_end, &relay}, &relay.runner, err);
    if (r >= 0)
        r = sd_event_loop(relay.event);
    return r < 0 ? error_add(err, r, "cannot run the repair") : relay.status;
}
