/* The OCI runtime that isolates a sandbox. */
#pragma once

#include <sys/types.h>

#include "sandbox/service/isolation/cgroup.h"

/* The host's processes that make up a started sandbox. */
typedef struct RuntimeProcesses {
    pid_t main;   /* Killing it ends everything in the sandbox. */
    pid_t helper; /* Holds the sandbox's mounts from outside; 0 if there is none. */
} RuntimeProcesses;

typedef struct Runtime {
    const char *name;    /* Also that of its program and of its package. */
    bool own_kernel;     /* The host does not see the sandbox's processes. Needs root. */
    const char *preload; /* A library that start() supplies and every program loads, or NULL. */
    /* Called in the thread that ran mounts_assemble(). Starts INIT_PATH in that tree with 'control_fd' as its standard
     * input, and leaves it running. */
    int (*start)(const struct Runtime *runtime, const Cgroup *cgroup, int control_fd, RuntimeProcesses *ret_processes,
                 Error *err);
} Runtime;

/* crun comes first, and a zeroed row last. */
extern const Runtime runtimes[];

/* Whether it is installed, and usable with the service's privileges. */
int runtime_check(const Runtime *runtime, Error *err);
/* The usable runtime of that name; NULL is crun. */
int runtime_find(const char *name, const Runtime **ret_runtime, Error *err);

/* Where a runtime, or CRIU, leaves the id of the main process. */
#define RUNTIME_PID_FILE STAGE "/pid"
int runtime_pid_read(pid_t *ret_pid, Error *err);
