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
    int (*start)(const Cgroup *cgroup, int control_fd, RuntimeProcesses *ret_processes, Error *err);
} Runtime;

extern const Runtime runtime_crun, runtime_runsc;
extern const Runtime *const runtimes[]; /* Ends in NULL. */

/* Whether it is installed, and usable with the service's privileges. */
int runtime_check(const Runtime *runtime, Error *err);
/* The usable runtime of that name; NULL is crun. */
int runtime_find(const char *name, const Runtime **ret_runtime, Error *err);

/* For start(): writes the OCI bundle to STAGE and runs 'argv' there, which must write RUNTIME_PID_FILE and exit. */
#define RUNTIME_PID_FILE STAGE "/pid"
int runtime_launch(const Runtime *runtime, const char *const *argv, const Cgroup *cgroup, int control_fd,
                   pid_t *ret_pid, Error *err);
int runtime_pid_read(pid_t *ret_pid, Error *err);
