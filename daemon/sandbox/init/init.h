/* The parts of process 1. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/sandbox_bounds.h"
#include "sandbox/init/protocol.h"

enum { STATUS_OUR_FAILURE = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

_Noreturn void fail(int status, const char *action, const char *subject);

/* As a shell gives it. */
static inline int status_of_wait(int status) {
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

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
_Noreturn void command_become(char **command);
_Noreturn void record_run(const char *path, char **watched, char **command);
_Noreturn void opened_run(const char *path, const char *folder, char **command);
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
/* Carries connections to the web's ports of 'address' to the host 'name', which it keeps. */
bool relay_carry(struct in_addr address, const char *name);
/* Whether the gateway leads to that host. Blocks for a moment. */
bool relay_reaches(const char *name);
/* Relays connections, and answers queries for names, until 'fd' can be read. */
void relay_run(int fd);
/* For a child: closes the relay's sockets. */
void relay_forget(void);
/* Drops the connections that their clients have left, and returns whether none remains. */
bool relay_settle(void);

/* Listens for DNS queries, unless it does already. False, with errno set, on failure. */
bool names_open(void);
/* That socket, or -1. */
extern int names_fd;
void names_answer(void);

void handover_serve(uint32_t step);
/* In this order: before a keeper starts; in the keeper; and there again once it has let go of the service. */
void handover_expect_keeper(void);
void handover_forget(void);
void handover_keeper_done(void);

/* One service, as its supervisor sees it. The supervisor runs inside the sandbox, as the sandbox's root. */

/* A pipe that commands write to, and the last that came through it. */
typedef struct Output {
    int fds[2];
    size_t size;
    char tail[2048];
} Output;

typedef struct Service {
    const char *name, *user, *ready, *init, *seed, *run;
    uint64_t timeout_usec;
    uint16_t port;
    uid_t uid;
    gid_t gid;

    Output output, probe_output;
    int log_fd;
    char reason[400]; /* Why it failed. */
} Service;

/* Returned by value. */
typedef struct Path {
    char text[160];
} Path;

Path service_path(const char *folder, const char *name, const char *suffix);

/* Sets the reason, and returns false. */
__attribute__((format(printf, 2, 3))) bool service_fail(Service *service, const char *format, ...);

/* Makes the folders that all services share. The first call in a container forgets the states of an earlier one. */
void service_folders_create(void);
/* Finds the user, and makes the service's folders. Sets *ret_fresh if `init` and `seed` are still to be run. */
bool service_files_prepare(Service *service, bool *ret_fresh);
/* Removes the pid files and sockets of an instance that is gone. */
void service_files_sweep(const Service *service);
bool service_files_mark_initialised(Service *service);
