/* Bringing dumped processes back, in place of a runtime's start. */
#pragma once

#include "sandbox/service/isolation/mounts.h"

/* Called in the thread that ran mounts_assemble(). Restores the plan's images into that tree and the plan's cgroup, and
 * gives their process 1. A failure leaves no process, and the images as they were. */
int restore_start(const MountPlan *plan, pid_t *ret_pid, Error *err);
