/* Who sent a request: a bearer token or a session's cookie. Logging in and out. */
#pragma once

#include <netinet/in.h>

#include "incident/core/engine.h"
#include "store/records/credentials.h"
#include "web/routes.h"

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
