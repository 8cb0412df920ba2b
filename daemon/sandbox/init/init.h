/* The parts of process 1. */
#pragma once

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <unistd.h>

#include "sandbox/init/protocol.h"

enum { STATUS_OUR_FAILURE = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

_Noreturn void fail(int status, const char *action, const char *subject);

/* Runs one command, in a child of process 1. */
_Noreturn void keeper_run(const InitRequest *request, const int *fds);

/* For a process that adopts orphans. The first returns whether any child but 'spared' got the signal. */
bool children_signal(int number, pid_t spared);
void descendants_kill(void);
/* For a keeper that cannot adopt them, as under older gVisor: kills the session of 'command', and its descendants while
 * their parents live. With 'orphans', and no other command running, it also kills whatever has left both. Returns once
 * they are dead. */
void strays_kill(pid_t command, bool orphans);

/* What the program does when it is given arguments: see protocol.h. */
int service_main(int count, char **words);
/* Returns only if the words, from the verb on, are not a call of SANDBOX_HELPER in sandbox/client.h. */
void helper_run(char **words);
bool port_answers(uint16_t port);

/* One direction of a copy between non-blocking descriptors, which it does not own. */
typedef struct Flow {
    int from, to;
    bool ended; /* Nothing more will be copied. */
    size_t start, end;
    char data[16384];
} Flow;

/* What to wait for; the descriptor is -1 once it has ended. */
struct pollfd flow_want(const Flow *flow);
/* Reads and writes at most once each, and returns whether any byte moved. Block SIGPIPE first. */
bool flow_copy(Flow *flow);

/* Listens on the loopback address, unless it does already. False, with errno set, on failure. */
bool relay_open(uint16_t port);
/* Listens on localhost, for connections to carry to 'target'. False, with errno set, on failure. */
bool relay_forward(uint16_t port, const struct sockaddr_in *target);
/* Relays connections until 'fd' can be read. */
void relay_run(int fd);
/* For a child: closes the relay's sockets. */
void relay_forget(void);
/* Drops the connections that their clients have left, and returns whether none remains. */
bool relay_settle(void);

void handover_serve(uint32_t step);
/* In this order: before a keeper starts; in the keeper; and there again once it has let go of the service. */
void handover_expect_keeper(void);
void handover_forget(void);
void handover_keeper_done(void);
