/* A started sandbox: its namespaces, held open by a process 1 that runs commands on request. */
#pragma once

#include "sandbox/service/isolation/mounts.h"
#include "sandbox/service/isolation/runtime.h"

typedef struct Container {
    pid_t pid;
    int pid_fd, helper_pid_fd;
    const Runtime *runtime;
    int control_fd; /* Speaks init/protocol.h. What comes back is untrusted. */
} Container;

/* Blocks until it takes commands. A failure leaves nothing behind. */
int container_start(const Runtime *runtime, const MountPlan *plan, Container **ret_container, Error *err);
/* Puts a copy of one of process 1's descriptors in *fd, closing what was there. */
int container_take_control(const Container *container, int number, int *fd, Error *err);
/* Sends process 1 a step of a handover. Returns 0 or a negative errno. */
int container_hand_over(const Container *container, uint32_t step);
bool container_is_alive(const Container *container);
/* Whether process 1 is alone, by the kernel's account. Never true under a runtime with its own kernel. */
bool container_is_idle(const Container *container);
/* Kills every process in it, and returns once they and its mounts are gone. Accepts NULL. */
void container_free(Container *container);
DEFINE_RELEASE(container_release, Container, container_free)
