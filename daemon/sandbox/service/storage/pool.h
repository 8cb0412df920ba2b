/* The root-only folder "pool" in the state directory, and the room in it.
 *
 * It becomes the service's current folder: that cannot be swapped by whoever shares the state directory, and unlike
 * a descriptor it carries over into each new mount namespace. The paths below are relative to it. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "base/json.h"
#include "base/quantity.h"
#include "sandbox/service/isolation/cgroup.h"
#include "sandbox/service/storage/backend.h"

/* A btrfs file system in a preallocated file, for hosts whose disk is something else. Needs root.
 *
 * The file is locked through the descriptor that the loop device keeps. The lock so lasts until the kernel has let go
 * of the file system, even after kill -9, and two mounts of one image never overlap. */

#define IMAGE_FILE "image"

typedef struct Image {
    int file_fd, loop_fd; /* -1 while closed. */
    uint64_t floor_bytes; /* What it leaves free on the host. */
} Image;

/* Mounts IMAGE_FILE of the current folder at 'target', making it first if need be. */
int image_mount(Image *image, const char *target, Error *err);
/* Adds room for at least 'bytes'. -ENOSPC if the host cannot spare it. */
int image_grow(Image *image, int mount_fd, uint64_t bytes, Error *err);
/* The file's length, how much of that is above its first, and how much more the host could spare. */
uint64_t image_size(const Image *image);
uint64_t image_spare(const Image *image);
uint64_t image_room(const Image *image);
/* Moves what lies past 'size' and cuts the file there. It may take long: image_shrink_cancel() from another thread
 * makes it fail with -ECANCELED. After a failure the file system is whole, and as large as before. */
int image_shrink(const Image *image, int mount_fd, uint64_t size, Error *err);
void image_shrink_cancel(int mount_fd);
/* Returns once the loop device is free. Close everything under 'target' first. */
void image_unmount(Image *image, const char *target, bool remove);

/* Disk limits with btrfs simple quotas, which charge each block to the subvolume that wrote it. Needs root. Callers
 * outside the pool use volume_limit() and volume_usage(). */

typedef struct Quotas {
    int groups_fd;          /* The kernel's live counters; -1 if there are no quotas. */
    const char *unenforced; /* Why not, then. */
} Quotas;

typedef struct QuotaUsage {
    uint64_t bytes; /* Unwritten data included. */
    uint64_t limit; /* 0 if there is none. */
    bool full;      /* So near the limit that writes fail. */
} QuotaUsage;

/* Turns simple quotas on only if the file system is 'ours'. Full quota groups are never turned on or used. */
void quotas_open(Quotas *quotas, int pool_fd, bool ours);
/* Removes the empty groups of deleted subvolumes. Only for a file system that is ours. */
void quotas_sweep(const Quotas *quotas, int pool_fd);

/* 0 lifts the limit. Without quotas these do nothing, and count nothing. */
int quota_set(const Quotas *quotas, int volume_fd, uint64_t bytes, Error *err);
QuotaUsage quota_usage(const Quotas *quotas, int volume_fd);

#define POOL_FOLDER "pool"
#define POOL_MOUNT "data"
#define POOL_VOLUMES POOL_MOUNT "/volumes"
#define POOL_RECORDS POOL_MOUNT "/records"
#define POOL_INIT POOL_MOUNT "/init"

typedef struct Pool {
    /* These two may be set before pool_open(). */
    bool rootless;
    uint64_t floor_bytes; /* What sandboxes leave free on the state directory's disk. */

    const Backend *backend;
    Error not_btrfs; /* Why the back end is the other one. */
    Cgroups *cgroups;
    Quotas quotas;
    atomic_bool has_garbage; /* A volume was deleted since the last collection. */
    _Atomic uint64_t swept_usec;
    int lock_fd, volumes_fd;
    int space_fd; /* btrfs's counters of file data, or -1. */
    Image image;
    pthread_mutex_t growing; /* Held while the image changes its size. */

    /* For reclaim.h. */
    int reclaim_fd; /* An eventfd that is written when the image may have to change its size, or -1. */
    atomic_bool wants_growth;
    atomic_uint uses;      /* Counts pool_note_use(). */
    atomic_bool shrinking; /* The file system's own figures say nothing meanwhile. */
    atomic_uint uses_before_shrink;
    _Atomic uint64_t room_before_shrink;
} Pool;

#define POOL_CLOSED                                                                                                    \
    {                                                                                                                  \
        .floor_bytes = 256 * MIB, .quotas.groups_fd = -1, .lock_fd = -1, .volumes_fd = -1, .space_fd = -1,             \
        .reclaim_fd = -1, .image = {-1, -1, 0}, .growing = PTHREAD_MUTEX_INITIALIZER                                   \
    }

/* Enters and locks the folder, waiting for a service that is stopping. -EADDRINUSE if one is serving. */
int pool_claim(Pool *pool, const char *state, Error *err);
/* Picks a back end, mounts the claimed pool and makes the service's cgroups. Call it in a mount namespace of our own.
 */
int pool_open(Pool *pool, Error *err);
/* Accepts a half-open pool. 'discard' removes the image. */
void pool_close(Pool *pool, bool discard);

/* Grows the pool so that it has headroom beyond 'bytes'. Cheap when there is nothing to do; writers call it as they
 * go. Fails, with -ENOSPC, only if not even the bytes fit. */
int pool_reserve(Pool *pool, uint64_t bytes, Error *err);

/* pool_reserve() after the kernel has answered ENOSPC, which btrfs also does while its room is merely promised to other
 * writers. It first waits for those promises to be settled. */
int pool_recover(Pool *pool, uint64_t bytes, Error *err);

/* pool_reserve() of nothing, once the image has stopped shrinking. */
int pool_catch_up(Pool *pool, Error *err);

/* For a running command: -ENOSPC once the pool is full and still filling. Call pool_reserve() first. A command that
 * writes little or frees space may go on. *mark starts as 0 and belongs to these calls. */
int pool_watch(Pool *pool, uint64_t *mark, Error *err);

/* For those who watch a running command, and so must not wait: has the image grown in the background if it needs to. */
typedef enum PoolLevel {
    POOL_AMPLE,
    POOL_BEHIND, /* Writers are outrunning its growth, and should be paused until it has grown. */
    POOL_LOW,    /* It cannot grow, and a pool_reserve() will tell whether it is full. */
} PoolLevel;
PoolLevel pool_level(Pool *pool);

/* What may still be written, counting what an image can gain from the host. */
uint64_t pool_room(const Pool *pool);
/* What an image has beyond its content and the headroom. */
uint64_t pool_surplus(const Pool *pool);

/* Whether much data is on its way to the disk, which a commit would have to wait for. */
bool pool_is_being_filled(const Pool *pool);

/* Says that a volume is being made or filled, which keeps the image from shrinking for a moment. */
void pool_note_use(Pool *pool);
/* Call it after deleting a volume that wrote 'bytes'. If the pool needs that space, it waits for it to come back. */
void pool_note_deletion(Pool *pool, uint64_t bytes);
/* Hastens the freeing of deleted volumes by one commit. Returns whether any are left. */
bool pool_collect_some(Pool *pool);

/* {"backend", "backend_why" unless it is btrfs, "unenforced": [{"limit", "why"}], "pool": {"size", "free"}}. */
json_t *pool_describe(Pool *pool);
