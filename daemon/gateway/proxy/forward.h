/* Passes on what a sandbox may send, and streams the reply back. */
#pragma once

#include <stdatomic.h>

#include "gateway/proxy/request.h"
#include "gateway/proxy/route.h"

/* Bytes, counted before the client can see their effect. */
typedef struct Traffic {
    _Atomic uint64_t sent, received;
} Traffic;

/* These two send one plain HTTP request through libcurl. It is written afresh from what the parser understood, so no
 * byte of the client's reaches a server as framing. No redirect is followed. Both fail only while the client has had no
 * reply: -EBADMSG for a bad body. A reply that breaks off stays visibly incomplete.
 * 'server' is connected to the request's target, and stays the caller's. 'rest' is what route_match() gave. */
int forward_plain(Stream *client, ProxyRequest *request, int server, Traffic *traffic, Error *err);
int forward_route(Stream *client, ProxyRequest *request, const CredentialRoute *route, const char *rest,
                  Traffic *traffic, Error *err);

/* For CONNECT: copies both ways until both sides have ended, one has failed, or both were idle for the client's time
 * limit. */
void forward_tunnel(Stream *client, int server, Traffic *traffic);
