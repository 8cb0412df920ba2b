/* What each URL does, apart from how HTTP is spoken. A request is routed by its head, and answered after its body. */
#pragma once

#include "web/reply.h"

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
