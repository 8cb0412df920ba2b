/* Building the file tree that a sandbox sees. */
#pragma once

#include "sandbox/service/host.h"
#include "sandbox/service/isolation/cgroup.h"

/* A fresh tmpfs covers this folder while a sandbox starts, so the runtime's state ends with the namespace. */
#define STAGE "/run"
#define STAGE_ROOT STAGE "/root"

/* Puts the sandboxes' process 1 in the pool. */
int mounts_install_init(Error *err);

/* Everything that a start needs to know. */
typedef struct MountPlan {
    const Host *host;
    const char *volume_id;
    const char *root;
    const char *rootfs_path; /* A folder or tarball from settings_rootfs(), or NULL. */
    const json_t *expose;    /* An array of records from expose_admit(), or NULL. */
    const json_t *services;  /* The policy's, or NULL. */
    const Strings *secrets;  /* Files of the host to leave out, named without links; or NULL. */
    Buffer *notices;         /* Gets a line for each exposed path that is left out. May be NULL. */
    const char
        *gateway_socket;     /* A folder, relative to the pool, to appear read-only at INIT_GATEWAY_FOLDER; or NULL. */
    Cgroup *cgroup;          /* Takes in the container's processes. May be NULL. */
    const char *images_id;   /* A volume of dumped processes to restore, or NULL to start afresh. */
    const char *criu;        /* From the settings. */
    bool no_system_packages; /* Likewise. */
} MountPlan;

/* Whether that file of the host lies in what the plan shows. */
bool mounts_would_show(const MountPlan *plan, const char *path);

/* Moves the calling thread to a mount namespace of its own and assembles the tree at STAGE_ROOT. Nothing needs
 * undoing: the mounts go with the namespace. No process may be running in the volume. 'preload' is the runtime's. */
int mounts_assemble(const MountPlan *plan, const char *preload, Error *err);
