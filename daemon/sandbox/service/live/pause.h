/* Holding a sandbox's processes still, so that its files are copied as they were at one moment.
 *
 * The freezer of cgroup version 2 does it where the service may use one, and SIGSTOP elsewhere. Version 1's freezer is
 * never used: its processes cannot be killed, so they would outlive a service that died during a pause. */
#pragma once

#include "sandbox/service/isolation/container.h"

/* Starts zeroed. */
typedef struct Pause {
    const Cgroup *frozen;
    pid_t *held; /* The processes that were moved to the freezer or stopped, each after its parent. */
    size_t held_count;
} Pause;

/* Returns once none of the container's processes runs; -EBUSY if that takes too long. Hold the sandbox's lock until the
 * pause is released, also after a failure. */
int pause_begin(const Container *container, const Cgroup *cgroup, Pause *pause, Error *err);
void pause_release(Pause *pause);
