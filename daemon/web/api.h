/* The routes for people and their scripts: the JSON API, /metrics and the console's pages. None is open. */
#pragma once

#include <netinet/in.h>

#include "incident/core/engine.h"
#include "store/records/credentials.h"
#include "web/routes.h"

/* Who sent a request: a bearer token or a session's cookie. Logging in and out. */

typedef struct ThrottleSlot {
    char address[INET6_ADDRSTRLEN];
    uint64_t until;
    unsigned failures;
} ThrottleSlot;

/* Counts failed log-ins by address, in fixed memory. Starts zeroed. When it is full, the oldest count is forgotten. */
typedef struct Throttle {
    ThrottleSlot slots[256];
} Throttle;

/* Starts zeroed. */
typedef struct Visitor {
    Holder holder;
    bool by_cookie;
    Hash hash, csrf;
} Visitor;

void visitor_release(Visitor *visitor);

/* Each returns false after filling in the refusal. */

/* A cookie counts for anything but GET only with the session's CSRF token. */
bool auth_identify(Engine *engine, Throttle *throttle, const Request *request, Visitor *ret_visitor, Reply *ret_reply);
/* Looks the visitor up again: tokens get revoked, and sessions end. */
bool auth_refresh(Engine *engine, Visitor *visitor, Reply *ret_reply);

void auth_log_in(Engine *engine, Throttle *throttle, const Request *request, const char *secret, Reply *ret_reply);
void auth_log_out(Engine *engine, const Visitor *visitor, Reply *ret_reply);
void auth_describe(const Visitor *visitor, Reply *ret_reply);

/* Calls made over HTTP, and those among them that wait.
 *
 * A call that waits is asked again shortly after the event loop has done anything else, and when its patience ends. So
 * no part of the daemon has to announce its changes, and an idle daemon stays asleep. */

/* What a reply may wait for. Each kind has its own share of the connections. */
typedef enum Wait { WAIT_NONE, WAIT_NEWS, WAIT_JOB, WAIT_ENGINE } Wait;

typedef struct Exchanges Exchanges;

int exchanges_new(Engine *engine, Exchanges **ret_exchanges, Error *err);
/* Drops the calls that wait, unanswered, and kills their jobs. */
void exchanges_free(Exchanges *exchanges);
DEFINE_RELEASE(exchanges_release, Exchanges, exchanges_free)

/* Makes the call that 'fields' describes. Fills in the reply, or leaves it zeroed and uses the responder later. */
void exchange_start(Exchanges *exchanges, Wait wait, const Visitor *visitor, json_t *fields, Responder responder,
                    Reply *ret_reply);

/* Starts zeroed, but for its engine and its exchanges. */
struct Api {
    Engine *engine;
    Exchanges *exchanges;
    Throttle throttle;
};
