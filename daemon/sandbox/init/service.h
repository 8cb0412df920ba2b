/* One service, as its supervisor sees it. The supervisor runs inside the sandbox, as the sandbox's root. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

#include "sandbox/init/init.h"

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
