/* Passes one plain HTTP request on through libcurl, and streams the reply back. The request is written afresh from
 * what the parser understood, so no byte of the client's reaches a server as framing. No redirect is followed.
 * Both calls fail only while the client has had no reply: -EBADMSG for a bad body. A reply that breaks off stays
 * visibly incomplete. */
#pragma once

#include "gateway/proxy/ledger.h"
#include "gateway/proxy/request.h"
#include "gateway/proxy/route.h"

/* 'server' is connected to the request's target, and stays the caller's. */
int forward_plain(Stream *client, ProxyRequest *request, int server, Ledger *ledger, Error *err);
/* 'rest' is what route_match() gave. */
int forward_route(Stream *client, ProxyRequest *request, const CredentialRoute *route, const char *rest, Ledger *ledger,
                  Error *err);
