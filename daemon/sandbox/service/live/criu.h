/* Writing a container's processes to images with CRIU, and bringing them back. */
#pragma once

#include "sandbox/service/isolation/container.h"
#include "sandbox/service/storage/volume.h"

/* Whether CRIU 4 is there and may be used on a container of this runtime. -ENOTSUP, with the reason, if not.
 * 'program' is from the settings; NULL is "criu" on PATH. */
int criu_check(const char *program, const Runtime *runtime, Error *err);

typedef struct Dump {
    const char *criu;
    Pool *pool;
    uint64_t byte_limit; /* For the images; 0 leaves only the pool's floor. */
    bool leave_running;  /* Otherwise success ends the processes. */
    /* Called while the images are whole and the processes hold still. If it fails, they go on. */
    int (*on_dumped)(void *userdata, Volume *images, Error *err);
    void *userdata;
} Dump;

/* The images are a volume that no sandbox mounts, and which goes unless 'on_dumped' takes a reference. No command may
 * be running. A failure leaves the processes as they were, except for -EINTR: then the caller must end them. */
int container_dump(Container *container, const Dump *dump, Error *err);

/* Called in the thread that ran mounts_assemble(). Restores the plan's images into that tree and the plan's cgroup, and
 * gives their process 1. A failure leaves no process, and the images as they were. */
int restore_start(const MountPlan *plan, pid_t *ret_pid, Error *err);
