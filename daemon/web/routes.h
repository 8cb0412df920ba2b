/* What each URL does, apart from how HTTP is spoken. A request is routed by its head, and answered after its body. */
#pragma once

#include <microhttpd.h>

#include "base/json.h"
#include "hooks/webhook.h"

/* A request, and what a route answers, at once or later. */

/* Starts zeroed, and owns its members. */
typedef struct Reply {
    unsigned status;
    json_t *body;     /* Sent as JSON, unless there is a 'type'. With neither, the reply is empty. */
    const char *type; /* The media type of 'content': a literal. */
    Buffer content;
    Strings headers;     /* A name, its value, the next name... A 503 gets Retry-After by itself. */
    char *private_cause; /* For the log, and not for the sender. May be NULL. */
    bool is_routine;     /* A refusal that is not worth a line in the log. */
} Reply;

/* Sets the status, and the body to {"error": ...}. */
PRINTF_LIKE(3, 4) void reply_error(Reply *reply, unsigned status, const char *format, ...);
/* A value with a line end in it fails the whole reply: the connection is closed. */
void reply_header(Reply *reply, const char *name, const char *value);
void reply_release(Reply *reply);

/* The way to answer a request later. Call it once, after the route's function has returned and before the server is
 * freed; it stays valid until then, even if the client has gone. It takes the reply's members. */
typedef struct Responder {
    void (*send)(void *userdata, Reply *reply);
    void *userdata;
} Responder;

/* Borrowed for the length of the call. */
typedef struct Request {
    const char *method, *path;
    HookRequest content;
    Responder responder;
    struct MHD_Connection *http; /* For its query and its cookies. */
    const char *address;         /* The client's, or that of the proxy in front. */
} Request;

/* NULL if it is absent. */
const char *request_header(const Request *request, const char *name);
/* GET or HEAD. */
bool request_only_reads(const Request *request);

/* Unless the method 'matches', refuses it and names those that the URL does take. */
bool method_expect(bool matches, const char *allow, Reply *ret_reply);

/* Group commit. Verified webhooks wait here, without their bodies, until the listener has read what there is to read.
 * Then they are stored together, and only then answered. Each holds a connection, which bounds their number. */

typedef struct BatchEntry BatchEntry;

/* Starts zeroed, but for its sink. */
typedef struct Batch {
    DeliverySink sink;
    BatchEntry *entries;
    size_t count;
} Batch;

/* Takes the event's members. 'source' is a literal. */
void batch_add(Batch *batch, const char *project, const char *source, HookEvent *event, Responder responder);
/* Blocks for one write to the disk, and leaves the batch empty. */
void batch_commit(Batch *batch);

typedef struct Api Api;

/* What the routes serve. */
typedef struct Site {
    json_t *config;
    Batch batch;
    Api *api;
    bool ready;
} Site;

typedef struct Route Route;
struct Route {
    size_t body_limit;
    /* Fills in the reply; or leaves it zeroed and keeps the request's responder, to answer later. */
    void (*answer)(Site *site, const Route *route, const Request *request, Reply *ret_reply);
    json_t *project; /* A reference: the configuration may be reloaded while the body arrives. */
    const HookSource *source;
    /* May be NULL. Sees the request without its body, of which nothing is kept if it refuses. */
    bool (*admit)(const Site *site, const Request *request, Reply *ret_reply);
};

/* False if the request is refused by its head alone; *ret_reply then says why. Release the route either way. */
bool route_find(const Site *site, const char *method, const char *path, Route *ret_route, Reply *ret_reply);
void route_clear(Route *route);

/* The parts of route_find(). Each is false if the path is not among its own. A job's token opens the routes under
 * /worker/, and no other credential does. */
bool api_route_find(const char *path, Route *ret_route);
bool page_route_find(const char *path, Route *ret_route);
bool worker_route_find(const char *path, Route *ret_route);
