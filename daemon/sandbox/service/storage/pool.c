#include "sandbox/service/storage/pool.h"

#include <btrfsutil.h>
#include <linux/magic.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/state.h"
#include "base/text.h"
#include "sandbox/wire.h"

/* What a command may write between two looks at the free space, and while the pool grows. */
#define HEADROOM (640 * MIB)
/* btrfs needs room for its trees even to delete files, and refuses data some way before its free space is 0. */
#define FULL_BELOW (64 * MIB)
#define TIGHT_BELOW (128 * MIB)
#define BELOW_FLOOR_ALLOWANCE (16 * MIB)
/* A shrunk image keeps this much more, and an eighth of its content, so that it does not grow again at once. */
#define SHRINK_MARGIN (128 * MIB)
#define FILLING_ABOVE (32 * MIB)
#define SWEEP_INTERVAL_USEC (5 * USEC_PER_MINUTE)
#define COLLECT_TIMEOUT_USEC (10 * USEC_PER_SEC)
/* Each says that the volumes are plain folders: the first by the operator's choice, the second for want of btrfs. */
#define COPY_CHOSEN "copy"
#define COPY_IN_USE POOL_MOUNT "/copies"
#define CLAIM_TIMEOUT_USEC (2 * USEC_PER_MINUTE)

static int folder_open(const char *state, int *ret_fd, Error *err) {
    SCOPED(memory_release) char *parent = path_parent(state);
    int r = directory_create(AT_FDCWD, parent, 0755, err);
    if (r < 0 || (r = directory_create(AT_FDCWD, state, 0700, err)) < 0)
        return r;
    SCOPED(fd_release) int state_fd = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (state_fd < 0 || (mkdirat(state_fd, POOL_FOLDER, 0700) < 0 && errno != EEXIST))
        return error_add(err, -errno, "cannot create '%s/" POOL_FOLDER "'", state);

    struct stat status;
    SCOPED(fd_release) int fd = openat(state_fd, POOL_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_add(err, -errno, "cannot open '%s/" POOL_FOLDER "'", state);
    if (status.st_uid != geteuid() || (status.st_mode & 0777) != 0700)
        return error_set(err, -EPERM, "'%s/" POOL_FOLDER "' must belong to user %u and have mode 0700", state,
                         geteuid());
    *ret_fd = fd_move(&fd);
    return 0;
}

/* A service that was just killed may still take the connection, but will not greet it. */
static bool service_answers(const char *state) {
    SCOPED(fd_release) int fd = -1;
    char bytes[256];
    if (state_connect(state, WIRE_SOCKET, SOCK_STREAM, &fd, IGNORE_ERROR("nobody serves then")) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval)) < 0 ||
        shutdown(fd, SHUT_WR) < 0)
        return false;

    /* Until it hangs up, a private service counts us as a client, so its last real one would not see it stop. */
    bool greeted = false;
    while (read(fd, bytes, sizeof bytes) > 0)
        greeted = true;
    return greeted;
}

int pool_claim(Pool *pool, const char *state, Error *err) {
    int r = folder_open(state, &pool->lock_fd, err);
    if (r < 0)
        return r;

    uint64_t deadline = monotonic_usec() + CLAIM_TIMEOUT_USEC;
    while ((r = fd_lock_wait(pool->lock_fd, 20 * USEC_PER_MSEC)) == -EWOULDBLOCK && monotonic_usec() < deadline)
        if (service_answers(state))
            return error_set(err, -EADDRINUSE, "another darn-sandboxd already serves '%s'", state);
    if (r < 0 || fchdir(pool->lock_fd) < 0)
        return error_add(err, r < 0 ? r : -errno, "cannot lock '%s/" POOL_FOLDER "'", state);
    return 0;
}

static int btrfs_mount(Pool *pool, Error *err) {
    struct statfs host;
    if (statfs(".", &host) < 0)
        return error_add(err, -errno, "cannot examine the state directory");
    pool->image.floor_bytes = pool->floor_bytes;
    if ((uint32_t) host.f_type != BTRFS_SUPER_MAGIC || access(IMAGE_FILE, F_OK) == 0)
        return image_mount(&pool->image, POOL_MOUNT, err);

    /* Access times would make every file that is read count as touched. */
    if (mount(POOL_MOUNT, POOL_MOUNT, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, POOL_MOUNT, NULL, MS_REMOUNT | MS_BIND | MS_NOATIME | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_add(err, -errno, "cannot mount the sandbox pool");
    return 0;
}

/* A pool that holds volumes keeps its back end, or they would seem lost. */
static int backend_choose(Pool *pool, Error *err) {
    SCOPED(strings_release) Strings volumes = {0};
    (void) directory_list(AT_FDCWD, POOL_VOLUMES, &volumes, IGNORE_ERROR("a new pool has none"));
    bool has_copies = volumes.count > 0 && access(COPY_IN_USE, F_OK) == 0;
    bool has_btrfs = !has_copies && (volumes.count > 0 || access(IMAGE_FILE, F_OK) == 0);
    const char *why = pool->rootless                                 ? "snapshots need root"
                      : !has_btrfs && access(COPY_CHOSEN, F_OK) == 0 ? "the file " POOL_FOLDER "/" COPY_CHOSEN
                                                                       " asks for it"
                      : has_copies ? "the pool holds sandboxes that were made without btrfs"
                                   : NULL;
    if (why && has_btrfs)
        return error_set(err, -EPERM, "the sandbox pool is on btrfs, and %s", why);

    int r = why ? error_set(&pool->not_btrfs, -ENOTSUP, "%s", why) : btrfs_mount(pool, &pool->not_btrfs);
    pool->backend = r < 0 ? &backend_copy : &backend_btrfs;
    if (r >= 0) {
        (void) unlink(COPY_IN_USE);
        return 0;
    }
    image_unmount(&pool->image, POOL_MOUNT, !has_btrfs);
    if (has_btrfs || r == -ENOSPC)
        return error_set(err, r, "%s", pool->not_btrfs.message);
    log_warning("forks are copies, which are slower and have no disk quota: %s", pool->not_btrfs.message);
    if (mknod(COPY_IN_USE, S_IFREG | 0600, 0) < 0 && errno != EEXIST)
        return error_add(err, -errno, "cannot write to the sandbox pool");
    return 0;
}

static bool has_image(const Pool *pool) {
    return pool->image.file_fd >= 0;
}

int pool_open(Pool *pool, Error *err) {
    int r = directory_create(AT_FDCWD, POOL_MOUNT, 0700, err);
    if (r < 0 || (r = backend_choose(pool, err)) < 0 || (r = directory_create(AT_FDCWD, POOL_VOLUMES, 0700, err)) < 0 ||
        (r = directory_create(AT_FDCWD, POOL_RECORDS, 0700, err)) < 0)
        return r;
    pool->volumes_fd = open(POOL_VOLUMES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (pool->volumes_fd < 0)
        return error_add(err, -errno, "cannot open the sandbox pool");

    if (pool->backend == &backend_btrfs)
        quotas_open(&pool->quotas, pool->volumes_fd, has_image(pool));
    else
        pool->quotas.unenforced = "the copy back end has no quotas; they need root and btrfs";
    pool->space_fd = btrfs_counters_open(pool->volumes_fd, "allocation/data");
    pool->cgroups = cgroups_open();
    return 0;
}

void pool_close(Pool *pool, bool discard) {
    cgroups_close(MOVE(pool->cgroups));
    fd_release(&pool->quotas.groups_fd);
    fd_release(&pool->space_fd);
    fd_release(&pool->reclaim_fd);
    fd_release(&pool->volumes_fd);
    image_unmount(&pool->image, POOL_MOUNT, discard);
    fd_release(&pool->lock_fd);
}

/* btrfs calls space free until the data that is promised it has been written, which can be gigabytes later. Bytes
 * on their way to the disk may be missed here, but never count twice. */
static uint64_t space_measure(const Pool *pool, bool usable) {
    struct statfs status = {0};
    (void) fstatfs(pool->volumes_fd, &status);
    uint64_t bytes = (uint64_t) (usable ? status.f_bavail : status.f_bfree) * (uint64_t) status.f_bsize;
    uint64_t promised = btrfs_counter_read(pool->space_fd, "bytes_reserved");
    promised += btrfs_counter_read(pool->space_fd, "bytes_may_use");
    return bytes > promised ? bytes - promised : 0;
}

static uint64_t free_bytes(const Pool *pool) {
    return space_measure(pool, true);
}

/* What must stay free. An image took its space from the host beforehand. */
static uint64_t kept_bytes(const Pool *pool) {
    return has_image(pool) ? FULL_BELOW : pool->floor_bytes;
}

/* What the host can spare, and what the image has taken from it and the file system not yet. */
static uint64_t growth_bytes(const Pool *pool) {
    struct statfs status = {0};

    if (!has_image(pool) || fstatfs(pool->volumes_fd, &status) < 0)
        return 0;
    uint64_t size = image_size(&pool->image), taken = (uint64_t) status.f_blocks * (uint64_t) status.f_bsize;
    return image_room(&pool->image) + (size >= taken + MIB ? size - taken : 0);
}

PoolLevel pool_level(Pool *pool) {
    uint64_t unused = free_bytes(pool);

    /* Moving data lowers the figure too, so it counts only once someone has written. */
    if (pool->shrinking)
        return pool->uses != pool->uses_before_shrink && unused < HEADROOM ? POOL_BEHIND : POOL_AMPLE;
    if (unused >= (has_image(pool) ? HEADROOM : kept_bytes(pool)))
        return POOL_AMPLE;
    if (growth_bytes(pool) == 0)
        return unused < kept_bytes(pool) ? POOL_LOW : POOL_AMPLE;
    pool_note_use(pool);
    pool->wants_growth = true;
    (void) eventfd_write(pool->reclaim_fd, 1);
    return unused < HEADROOM / 2 ? POOL_BEHIND : POOL_AMPLE;
}

uint64_t pool_room(const Pool *pool) {
    uint64_t bytes = free_bytes(pool) + growth_bytes(pool);
    return pool->shrinking ? pool->room_before_shrink : bytes > kept_bytes(pool) ? bytes - kept_bytes(pool) : 0;
}

uint64_t pool_surplus(const Pool *pool) {
    uint64_t unused = free_bytes(pool), size = image_size(&pool->image);
    uint64_t kept = HEADROOM + SHRINK_MARGIN + (size > unused ? size - unused : 0) / 8;
    return unused > kept ? unused - kept : 0;
}

bool pool_is_being_filled(const Pool *pool) {
    return btrfs_counter_read(pool->space_fd, "bytes_may_use") + btrfs_counter_read(pool->space_fd, "bytes_reserved") >=
           FILLING_ABOVE;
}

void pool_note_use(Pool *pool) {
    pool->uses++;
}

/* btrfs frees a deleted volume's blocks in the background, and hands out any freed block only after a commit. */
bool pool_collect_some(Pool *pool) {
    SCOPED(memory_release) uint64_t *ids = NULL;
    size_t pending = atomic_exchange(&pool->has_garbage, false);

    if (pending > 0 && btrfs_util_deleted_subvolumes_fd(pool->volumes_fd, &ids, &pending) != BTRFS_UTIL_OK)
        pending = 0;
    if (pending > 0)
        pool->has_garbage = true;
    (void) btrfs_util_sync_fd(pool->volumes_fd);
    return pending > 0;
}

static void garbage_collect(Pool *pool) {
    if (pool->space_fd < 0 && pool->backend != &backend_btrfs)
        return;
    uint64_t deadline = monotonic_usec() + COLLECT_TIMEOUT_USEC;
    while (pool_collect_some(pool) && monotonic_usec() < deadline)
        usleep(20000);
}

static int full_error(const Pool *pool, Error *err) {
    struct statfs host = {0};
    (void) fstatfs(pool->lock_fd, &host);
    uint64_t bytes = has_image(pool) ? (uint64_t) host.f_bavail * (uint64_t) host.f_bsize : free_bytes(pool);
    return error_set(err, -ENOSPC,
                     "the sandbox pool is full: the state directory's disk has %s free, and darn leaves it %s; remove "
                     "a sandbox or free some space",
                     size_text(bytes).text, size_text(pool->floor_bytes).text);
}

int pool_reserve(Pool *pool, uint64_t bytes, Error *err) {
    uint64_t needed = bytes + kept_bytes(pool), wanted = has_image(pool) ? bytes + HEADROOM : needed;
    uint64_t now = monotonic_usec(), last = pool->swept_usec;
    if (has_image(pool) && (last == 0 || now - last > SWEEP_INTERVAL_USEC) &&
        atomic_compare_exchange_strong(&pool->swept_usec, &last, now))
        quotas_sweep(&pool->quotas, pool->volumes_fd);
    if (bytes > 0)
        pool_note_use(pool);
    /* An image that shrinks keeps its headroom, so a fork need not wait for it. */
    if (free_bytes(pool) >= wanted || (pool->shrinking && bytes == 0))
        return 0;

    HOLD(&pool->growing);
    Error cause = {0};
    if (has_image(pool) && free_bytes(pool) < wanted &&
        image_grow(&pool->image, pool->volumes_fd, wanted, &cause) >= 0) {
        pool_note_use(pool);
        (void) eventfd_write(pool->reclaim_fd, 1);
    }
    if (free_bytes(pool) < needed)
        garbage_collect(pool);
    if (free_bytes(pool) >= needed)
        return 0;
    if (cause.code != 0 && cause.code != -ENOSPC)
        return error_set(err, -ENOSPC, "the sandbox pool is full: %s", cause.message);
    return full_error(pool, err);
}

int pool_recover(Pool *pool, uint64_t bytes, Error *err) {
    pool_note_use(pool);
    {
        HOLD(&pool->growing);
        garbage_collect(pool);
    }
    return pool_reserve(pool, bytes, err);
}

int pool_catch_up(Pool *pool, Error *err) {
    {
        HOLD(&pool->growing);
        pool_note_use(pool);
    }
    return pool_reserve(pool, 0, err);
}

int pool_watch(Pool *pool, uint64_t *mark, Error *err) {
    /* Usable space jumps about as btrfs moves room between data and trees, so filling is judged by unused space. */
    uint64_t unused = space_measure(pool, false);
    if (*mark == 0 || free_bytes(pool) >= kept_bytes(pool) || pool->shrinking)
        *mark = unused;
    return unused + BELOW_FLOOR_ALLOWANCE < *mark ? full_error(pool, err) : 0;
}

void pool_note_deletion(Pool *pool, uint64_t bytes) {
    pool->has_garbage = true;
    if (has_image(pool) && image_spare(&pool->image) > 0)
        (void) eventfd_write(pool->reclaim_fd, 1);
    /* The others' shares follow the room, so what is large beside it must count again at once. */
    if (pool->shrinking || (free_bytes(pool) >= kept_bytes(pool) + TIGHT_BELOW && bytes < pool_room(pool) / 4))
        return;
    HOLD(&pool->growing);
    garbage_collect(pool);
}

json_t *pool_describe(Pool *pool) {
    static const char *const limits[] = {"memory", "cpus", "pids", "disk"};
    json_t *unenforced = json_array();
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        const char *why =
            text_equal(limits[i], "disk") ? pool->quotas.unenforced : cgroups_unenforced(pool->cgroups, limits[i]);
        if (why)
            json_array_append_new(unenforced, json_pack("{ss so}", "limit", limits[i], "why", json_text(why)));
    }

    struct statfs status = {0};
    (void) fstatfs(pool->volumes_fd, &status);
    json_t *info =
        json_pack("{ss so s{sI sI}}", "backend", pool->backend->name, "unenforced", unenforced, "pool", "size",
                  (json_int_t) status.f_blocks * status.f_bsize, "free", (json_int_t) free_bytes(pool));
    if (pool->backend != &backend_btrfs)
        json_set_text(info, "backend_why", pool->not_btrfs.message);
    return info;
}
