/* The OCI runtime that isolates a sandbox. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

typedef struct Runtime {
    const char *name;
    /* Called in the thread that ran mounts_assemble(). Starts INIT_PATH in that tree with 'control_fd' as its standard
     * input, and leaves it running. Killing *ret_pid must end everything in the sandbox. */
    int (*start)(int control_fd, pid_t *ret_pid, Error *err);
} Runtime;

extern const Runtime runtime_crun;
