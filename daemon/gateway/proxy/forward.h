/* Passes on what a sandbox may send, and streams the reply back. */
#pragma once

#include <stdatomic.h>

#include "gateway/proxy/dial.h"
#include "gateway/proxy/request.h"
#include "gateway/proxy/route.h"

/* Bytes, counted before the client can see their effect. */
typedef struct Traffic {
    _Atomic uint64_t sent, received;
} Traffic;

/* Starts zeroed. Its libcurl handles keep their connections to registries open. */
typedef struct Transfers {
    Buffer trusted;       /* The authorities of servers; empty for the system's. */
    pthread_mutex_t lock; /* Guards the rest. */
    void *idle[16];
    size_t idle_count;
} Transfers;

void transfers_release(Transfers *transfers);

typedef struct Forwarding {
    Destination destination;      /* Of a route, only its proxy counts. */
    const CredentialRoute *route; /* May be NULL for a host. */
    Traffic *traffic;
    Transfers *transfers;
    bool secure;
    const char *wanted_type; /* If set, a reply with status 200 goes to 'document', and the client gets none. */
    Buffer document;
} Forwarding;

/* These two send one HTTP request through libcurl. It is written afresh from what the parser understood, so no byte of
 * the client's reaches a server as framing. No redirect is followed. Both fail only while the client has had no reply:
 * -EBADMSG for a bad body, or as dial() does. A reply that breaks off stays visibly incomplete.
 * forward_host() returns 1 if it filled 'document'. 'rest' is what route_match() gave. */
int forward_host(Stream *client, ProxyRequest *request, Forwarding *how, Error *err);
int forward_route(Stream *client, ProxyRequest *request, Forwarding *how, const char *rest, Error *err);

/* For CONNECT: copies both ways until both sides have ended, one has failed, or both were idle for the client's time
 * limit. */
void forward_tunnel(Stream *client, int server, Traffic *traffic);
