#include "web/api.h"

#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "store/records/metrics.h"
#include "web/calls/calls.h"

/* Changes within this time share one look. */
#define SETTLE_USEC (100 * USEC_PER_MSEC)
#define LONGEST_WAIT_SEC 50
#define USUAL_WAIT_SEC 25

/* Together they leave webhooks over a hundred of the listener's connections. */
static const struct {
    size_t in_all, per_caller;
} shares[] = {[WAIT_NEWS] = {96, 24}, [WAIT_JOB] = {16, 8}, [WAIT_ENGINE] = {32, 16}};

typedef struct Exchange {
    struct Exchange *next;
    Wait wait;
    bool is_displaced; /* It is refused at the next look: a responder must not be used inside a route. */
    Visitor visitor;
    Call call;
    Responder responder;
} Exchange;

struct Exchanges {
    Engine *engine;
    Exchange *waiting; /* Newest first. */
    sd_event_source *on_activity, *on_look;
    bool just_looked;
};

static void exchange_free(Exchange *exchange) {
    call_release(&exchange->call);
    visitor_release(&exchange->visitor);
    free(exchange);
}
DEFINE_RELEASE(exchange_release, Exchange, exchange_free)

/* Leaves the reply zeroed if the call waits on. */
static void outcome_write(const Call *call, int r, const Error *err, Reply *ret_reply) {
    unsigned status = r == -EINVAL          ? MHD_HTTP_BAD_REQUEST
                      : r == CALL_FORBIDDEN ? MHD_HTTP_FORBIDDEN
                      : r == CALL_MISSING   ? MHD_HTTP_NOT_FOUND
                      : r == -EALREADY      ? MHD_HTTP_CONFLICT
                                            : MHD_HTTP_INTERNAL_SERVER_ERROR;

    if (r < 0)
        reply_error(ret_reply, status, "%s", err->message);
    else if (!call->resume)
        *ret_reply = (Reply){.status = MHD_HTTP_OK, .body = json_incref(call->result)};
    /* Metrics are the one result that is no document. */
    if (json_is_string(ret_reply->body)) {
        ret_reply->type = METRICS_CONTENT_TYPE;
        buffer_puts(&ret_reply->content, json_string_value(ret_reply->body));
    }
}

static void excess_refuse(Reply *reply) {
    reply_error(reply, MHD_HTTP_TOO_MANY_REQUESTS, "too many requests of this kind are waiting at once");
    reply_header(reply, MHD_HTTP_HEADER_RETRY_AFTER, "5");
}

/* An action that was allowed when it began is seen to its end. News goes only to those who may still have it. */
static void exchange_resume(Exchange *exchange, Reply *ret_reply) {
    Call *call = &exchange->call;
    Error err = {0};

    if (exchange->is_displaced) {
        excess_refuse(ret_reply);
        return;
    }
    if (exchange->wait == WAIT_NEWS) {
        if (!auth_refresh(call->engine, &exchange->visitor, ret_reply))
            return;
        json_decref(call->roles);
        call->roles = json_incref(exchange->visitor.holder.roles);
    }
    CallFunction resume = MOVE(call->resume);
    outcome_write(call, resume(call, &err), &err, ret_reply);
}

static void look_by(Exchanges *exchanges, uint64_t usec) {
    uint64_t planned = UINT64_MAX;

    if (sd_event_source_get_enabled(exchanges->on_look, NULL) > 0)
        (void) sd_event_source_get_time(exchanges->on_look, &planned);
    (void) sd_event_source_set_time(exchanges->on_look, MIN(usec, planned));
    (void) sd_event_source_set_enabled(exchanges->on_look, SD_EVENT_ONESHOT);
}

static int on_look(sd_event_source *source, uint64_t usec, void *userdata) {
    Exchanges *exchanges = userdata;

    (void) source, (void) usec;
    for (Exchange **link = &exchanges->waiting; *link;) {
        Exchange *exchange = *link;
        Reply reply = {0};
        exchange_resume(exchange, &reply);
        if (reply.status != 0) {
            *link = exchange->next;
            exchange->responder.send(exchange->responder.userdata, &reply);
            exchange_free(exchange);
            continue;
        }
        if (exchange->wait == WAIT_NEWS)
            look_by(exchanges, exchange->call.patience);
        link = &exchange->next;
    }
    exchanges->just_looked = true;
    return 0;
}

/* Runs after every other source, and before the next, so it knows when the last one was only the look itself. */
static int on_activity(sd_event_source *source, void *userdata) {
    Exchanges *exchanges = userdata;

    if (!exchanges->waiting)
        (void) sd_event_source_set_enabled(source, SD_EVENT_OFF);
    else if (!exchanges->just_looked)
        look_by(exchanges, monotonic_usec() + SETTLE_USEC);
    exchanges->just_looked = false;
    return 0;
}

/* A client that has left is not noticed while it waits, so a caller's oldest wait for news gives way to a new one. */
static bool room_make(Exchanges *exchanges, const Exchange *newcomer) {
    Exchange *oldest = NULL;
    size_t all = 0, own = 0;

    if (newcomer->wait == WAIT_NONE)
        return true;
    for (Exchange *other = exchanges->waiting; other; other = other->next) {
        if (other->wait != newcomer->wait || other->is_displaced)
            continue;
        all++;
        if (text_equal(other->call.person, newcomer->call.person)) {
            own++;
            oldest = other;
        }
    }
    if (all < shares[newcomer->wait].in_all && own < shares[newcomer->wait].per_caller)
        return true;
    if (newcomer->wait != WAIT_NEWS || !oldest)
        return false;
    oldest->is_displaced = true;
    look_by(exchanges, 0);
    return true;
}

static int64_t seconds_to_wait(const json_t *fields) {
    if (json_object_get(fields, "wait"))
        return MIN(json_get_int(fields, "wait"), LONGEST_WAIT_SEC);
    return json_object_get(fields, "after") ? USUAL_WAIT_SEC : 0;
}

void exchange_start(Exchanges *exchanges, Wait wait, const Visitor *visitor, json_t *fields, Responder responder,
                    Reply *ret_reply) {
    SCOPED(exchange_release) Exchange *exchange = xalloc(sizeof *exchange);
    int64_t seconds = seconds_to_wait(fields);
    Error err = {0};

    *exchange = (Exchange){
        .wait = wait == WAIT_NEWS && seconds == 0 ? WAIT_NONE : wait, .visitor = *visitor, .responder = responder};
    json_incref(visitor->holder.row);
    exchange->call = (Call){.engine = exchanges->engine,
                            .request = json_incref(fields),
                            .person = xstrdup(visitor->holder.name),
                            .via = visitor->by_cookie ? "console" : "api",
                            .roles = json_incref(visitor->holder.roles),
                            .patience = monotonic_usec() + (uint64_t) seconds * USEC_PER_SEC};
    if (room_make(exchanges, exchange))
        outcome_write(&exchange->call, call_start(&exchange->call, &err), &err, ret_reply);
    else
        excess_refuse(ret_reply);
    if (ret_reply->status != 0)
        return;
    exchange->next = exchanges->waiting;
    exchanges->waiting = MOVE(exchange);
    exchanges->just_looked = false;
    (void) sd_event_source_set_enabled(exchanges->on_activity, SD_EVENT_ON);
    look_by(exchanges, monotonic_usec() + SETTLE_USEC);
}

int exchanges_new(Engine *engine, Exchanges **ret_exchanges, Error *err) {
    SCOPED(exchanges_release) Exchanges *exchanges = xalloc(sizeof *exchanges);

    exchanges->engine = engine;
    int r = sd_event_add_post(engine->event, &exchanges->on_activity, on_activity, exchanges);
    if (r >= 0)
        r = sd_event_source_set_priority(exchanges->on_activity, INT64_MIN);
    if (r >= 0)
        r = sd_event_add_time(engine->event, &exchanges->on_look, CLOCK_MONOTONIC, UINT64_MAX, USEC_PER_MSEC, on_look,
                              exchanges);
    if (r < 0)
        return error_add(err, r, "cannot prepare the API");
    *ret_exchanges = MOVE(exchanges);
    return 0;
}

void exchanges_free(Exchanges *exchanges) {
    while (exchanges->waiting) {
        Exchange *exchange = exchanges->waiting;
        exchanges->waiting = exchange->next;
        exchange_free(exchange);
    }
    sd_event_source_disable_unref(exchanges->on_activity);
    sd_event_source_disable_unref(exchanges->on_look);
    free(exchanges);
}
