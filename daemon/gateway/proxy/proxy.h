/* The gateway's decisions: what each connection from a sandbox may reach, and what it is told otherwise. */
#pragma once

#include "gateway/proxy/forward.h"
#include "gateway/proxy/registry.h"

/* Starts zeroed. Only the counts, the meters and the transfers change once it is loaded. */
typedef struct Proxy {
    AllowList allow;
    CredentialRoute *routes;
    size_t route_count;
    Registries registries;
    json_t *upstream;
    Transfers transfers;
    char *remedy;
    uint64_t idle_usec;

    /* Since the last report. */
    Traffic traffic;
    pthread_mutex_t lock; /* Guards the rest. */
    json_t *denials;
    int64_t denied;
} Proxy;

/* 'spec' has GatewaySpec's fields, and may have a shorter "idle_usec" and the "upstream" of gateway/proxy/dial.h.
 * Release the proxy also after a failure. */
int proxy_load(const json_t *spec, Proxy *proxy, Error *err);
void proxy_release(Proxy *proxy);

/* What gateway_report() and gateway_meter() describe, which the caller owns. Both are safe from threads. */
json_t *proxy_report(Proxy *proxy);
json_t *proxy_meter(const Proxy *proxy);

/* Serves one request and closes 'fd', so nothing can ride behind a request that was allowed. Safe from threads. */
void proxy_serve(Proxy *proxy, int fd);
/* Answers 503 and closes 'fd', without blocking. */
void proxy_turn_away(int fd, unsigned limit);
