/* A sandbox's one way out: a folder that it sees read-only, and in which a socket appears if a client asks for it. */
#pragma once

#include "base/error.h"

/* Relative to the pool. Nothing in it outlives the service. */
#define POOL_DOORS "doors"

typedef struct Door {
    char *folder;
    int listen_fd;
} Door;

#define DOOR_NONE                                                                                                      \
    { NULL, -1 }

/* Keeps them in memory, so that sandboxes start on a full disk too. Call it once, before the rest. */
int doors_mount(Error *err);

/* Both do nothing the second time. */
int door_make(Door *door, Error *err);
int door_listen(Door *door, Error *err);
void door_release(Door *door);
