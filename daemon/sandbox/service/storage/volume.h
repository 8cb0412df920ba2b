/* A counted reference to one volume of the pool, which is deleted with its last reference. Safe from threads. */
#pragma once

#include <stdatomic.h>

#include "sandbox/service/storage/pool.h"
#include "sandbox/service/storage/share.h"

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
