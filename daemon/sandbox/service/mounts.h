/* Building the file tree that a sandbox sees. */
#pragma once

#include "sandbox/service/host.h"

/* A fresh tmpfs covers this folder while a sandbox starts, so the runtime's state ends with the namespace. */
#define STAGE "/run"
#define STAGE_ROOT STAGE "/root"

#define SOCKET_PATH "/.darn-socket"

/* Puts the sandboxes' process 1 in the pool. */
int mounts_install_init(Error *err);

/* Everything that a start needs to know. */
typedef struct MountPlan {
    const Host *host;
    const char *volume_id;
    const char *root;
    const char *rootfs;    /* A name for rootfs_open(), or NULL. */
    const json_t *expose;  /* An array of records from expose_admit(), or NULL. */
    const char *socket;    /* A Unix socket, relative to the pool, to appear at SOCKET_PATH; or NULL. */
    struct Cgroup *cgroup; /* Takes in the container's processes. May be NULL. */
} MountPlan;

/* Moves the calling thread to a mount namespace of its own and assembles the tree at STAGE_ROOT. Nothing needs
 * undoing: the mounts go with the namespace. No process may be running in the volume. */
int mounts_assemble(const MountPlan *plan, Error *err);
