/* The socket, and a thread for each connection to it. */
#pragma once

#include "sandbox/service/registry.h"

typedef struct Server Server;

/* Listens, on 'passed_fd' unless that is -1. A private server stops when its last connection closes. Hold the pool's
 * lock, and block SIGTERM, SIGINT, SIGHUP and SIGCHLD first. */
int server_open(const char *state, int passed_fd, Registry *registry, bool is_private, Server **ret_server, Error *err);
/* Serves a connected socket, which it takes over. */
void server_admit(Server *server, int fd);
/* Returns on a signal to stop, or when a private server is no longer needed. Unless 'pulse_usec' is 0, it writes a
 * byte to 'pulse_fd' that often. */
void server_run(Server *server, int pulse_fd, uint64_t pulse_usec);
/* Hangs up on every client, and returns once their commands and unnamed sandboxes are gone. */
void server_free(Server *server);
DEFINE_RELEASE(server_release, Server, server_free)
