/* A counted reference to one volume of the pool, which is deleted with its last reference. Safe from threads. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "base/error.h"
#include "sandbox/service/storage/pool.h"

/* How much a volume may write, so that no writer takes the disk from the others.
 *
 * A volume may hold twice what it leaves free. One writer so gets two thirds of the room, and each of N at once gets
 * 2/(2N+1), whatever the disk's size and however much of it is in use. The kernel enforces this where the pool has
 * quotas. Elsewhere the volume is measured whenever enough room has gone for it to matter, and its writers are ended.
 */

struct Volume;

typedef struct Share {
    pthread_mutex_t mutex;
    bool begun;
    uint64_t base_bytes; /* What it held when this service first looked, which does not count. */
    uint64_t bytes, limit;

    /* With quotas. */
    uint64_t kernel_limit, noted_bytes;

    /* Without. */
    uint64_t since_usec;       /* Files that changed later are its own; on the real-time clock. */
    uint64_t room, gone_bytes; /* The pool's room at the last look, and what went since the last measurement. */
    uint64_t measure_usec;     /* The next is no sooner, on the monotonic clock. */
    uint64_t ended_bytes;      /* What it held when its writers were last ended. */
    bool just_ended;           /* They were, at the last look. */
} Share;

typedef enum ShareState {
    SHARE_WITHIN,
    SHARE_REFUSING, /* The kernel refuses its writes. */
    SHARE_EXCEEDED, /* Nothing does, so the caller must end its processes. */
} ShareState;

/* Call it before anything writes to the volume, and often meanwhile. 'disk' is the policy's limit or 0, and 'init' the
 * first process of its container or 0. Returns a ShareState, or an error. */
int share_look(struct Volume *volume, uint64_t disk, pid_t init, Error *err);

typedef struct Volume {
    Pool *pool;
    atomic_uint references;
    bool keep; /* The service is stopping, and a record needs it after the restart. */
    char id[17];
    Share share;
} Volume;

/* An empty project and home. */
int volume_create(Pool *pool, Volume **ret_volume, Error *err);
/* With nothing in it. */
int volume_create_bare(Pool *pool, Volume **ret_volume, Error *err);
/* A copy that never changes. It has to wait for the source's unwritten data. */
int volume_freeze(Volume *source, Volume **ret_volume, Error *err);
/* A writable copy of a frozen volume. */
int volume_fork(Volume *frozen, Volume **ret_volume, Error *err);
/* tree_copy() within the pool's room. */
int volume_copy_folder(Pool *pool, int folder_fd, int dir_fd, const char *name, Error *err);
/* Takes charge of a volume that is already in the pool. */
Volume *volume_adopt(Pool *pool, const char *id);

/* Bounds what this volume writes from its creation on; 0 lifts the bound. It lasts over restarts, and copies start
 * without one. Where the pool has no quotas nothing is bounded or counted. */
int volume_limit(Volume *volume, uint64_t bytes, Error *err);
QuotaUsage volume_usage(const Volume *volume);

/* Opens its project folder. The caller closes it. */
int volume_open_project(const Volume *volume, int *ret_fd, Error *err);

/* Both accept NULL. */
Volume *volume_ref(Volume *volume);
void volume_unref(Volume *volume);
DEFINE_RELEASE(volume_release, Volume, volume_unref)
