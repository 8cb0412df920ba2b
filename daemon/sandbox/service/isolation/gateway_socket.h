/* A sandbox's one way out: a folder that it sees read-only, and in which a socket appears if a client asks for it. */
#pragma once

#include "base/error.h"

/* Relative to the pool. Nothing in it outlives the service. */
#define POOL_GATEWAY_SOCKETS "doors"

typedef struct GatewaySocket {
    char *folder;
    int listen_fd; /* Starts as -1. */
} GatewaySocket;

/* Keeps them in memory, so that sandboxes start on a full disk too. Call it once, before the rest. */
int gateway_sockets_mount(Error *err);

/* Both do nothing the second time. */
int gateway_socket_make(GatewaySocket *gateway_socket, Error *err);
int gateway_socket_listen(GatewaySocket *gateway_socket, Error *err);
void gateway_socket_release(GatewaySocket *gateway_socket);
