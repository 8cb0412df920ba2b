/* The root-only folder "pool" in the state directory, and the room in it.
 *
 * It becomes the service's current folder: that cannot be swapped by whoever shares the state directory, and unlike
 * a descriptor it carries over into each new mount namespace. The paths below are relative to it. */
#pragma once

#include <pthread.h>

#include "sandbox/service/backend.h"
#include "sandbox/service/image.h"

#define POOL_FOLDER "pool"
#define POOL_MOUNT "data"
#define POOL_VOLUMES POOL_MOUNT "/volumes"
#define POOL_RECORDS POOL_MOUNT "/records"
#define POOL_INIT POOL_MOUNT "/init"

typedef struct Pool {
    const Backend *backend;
    int lock_fd, volumes_fd;
    Image image;
    pthread_mutex_t growing;
} Pool;

#define POOL_CLOSED                                                                                                    \
    { .lock_fd = -1, .volumes_fd = -1, .image = {-1, -1}, .growing = PTHREAD_MUTEX_INITIALIZER }

/* Enters and locks the folder, waiting for a service that is stopping. -EADDRINUSE if one is serving. */
int pool_claim(Pool *pool, const char *state, Error *err);
/* Mounts the claimed pool. Call it in a mount namespace of our own. */
int pool_open(Pool *pool, Error *err);
/* Accepts a half-open pool. 'discard' removes the image. */
void pool_close(Pool *pool, bool discard);

/* Grows the pool so that it has headroom beyond 'bytes'. Cheap when there is nothing to do; writers call it as they
 * go. Fails, with -ENOSPC, only if not even the bytes fit. */
int pool_reserve(Pool *pool, uint64_t bytes, Error *err);
