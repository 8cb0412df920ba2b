/* Building the file tree that a sandbox sees. Needs root. */
#pragma once

#include "base/error.h"

/* A fresh tmpfs covers this folder while a sandbox starts, so the runtime's state ends with the namespace. */
#define STAGE "/run"
#define STAGE_ROOT STAGE "/root"

/* What all sandboxes of a service share. */
typedef struct Host {
    int idmap_fd;
    char *state; /* With links resolved. */
} Host;

/* Also puts the sandboxes' process 1 in the pool. Call it before any thread starts. */
int host_open(Host *host, const char *state, Error *err);
void host_release(Host *host);

typedef struct MountPlan {
    const Host *host;
    const char *volume_id;
    const char *root;
} MountPlan;

/* Moves the calling thread to a mount namespace of its own and assembles the tree at STAGE_ROOT. Nothing needs
 * undoing: the mounts go with the namespace. No process may be running in the volume. */
int mounts_assemble(const MountPlan *plan, Error *err);
