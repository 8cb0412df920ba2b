/* What each URL does, apart from how HTTP is spoken. A request is routed by its head, and answered once its body is in.
 */
#pragma once

#include "hooks/webhook.h"

/* What the routes serve. */
typedef struct Site {
    json_t *config;
    SignalSink sink;
    bool ready;
} Site;

/* Starts zeroed. */
typedef struct Reply {
    unsigned status;
    json_t *body;
    const char *allow;   /* The methods that would have worked, for 405. */
    char *private_cause; /* For the log, and not for the sender. May be NULL. */
} Reply;

/* Sets the body to {"error": ...}. */
PRINTF_LIKE(3, 4) void reply_error(Reply *reply, unsigned status, const char *format, ...);
void reply_release(Reply *reply);

typedef struct Route Route;
struct Route {
    size_t body_limit;
    void (*answer)(const Site *site, const Route *route, const HookRequest *request, Reply *ret_reply);
    const json_t *project;
    const HookSource *source;
};

/* False if the request is refused by its head alone; *ret_reply then says why. */
bool route_find(const Site *site, const char *method, const char *path, Route *ret_route, Reply *ret_reply);
