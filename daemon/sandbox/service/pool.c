#include "sandbox/service/pool.h"

#include <linux/magic.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/state.h"
#include "sandbox/service/lock.h"
#include "sandbox/wire.h"

/* What a command may write between two looks at the free space, and while the pool grows. */
#define HEADROOM (640 * MIB)
#define FULL_BELOW (16 * MIB)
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

int pool_claim(Pool *pool, const char *state, Error *err) {
    int r = folder_open(state, &pool->lock_fd, err);
    if (r < 0)
        return r;

    uint64_t deadline = monotonic_usec() + CLAIM_TIMEOUT_USEC;
    while ((r = lock_wait(pool->lock_fd, 20 * USEC_PER_MSEC)) == -EWOULDBLOCK && monotonic_usec() < deadline) {
        /* A service that was just killed may still take the connection, but will not greet it. */
        SCOPED(fd_release) int probe = -1;
        char greeting;
        if (state_connect(state, WIRE_SOCKET, SOCK_STREAM, &probe, &(Error){0}) >= 0 &&
            setsockopt(probe, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval)) == 0 &&
            read(probe, &greeting, 1) == 1)
            return error_set(err, -EADDRINUSE, "another darn-sandboxd already serves '%s'", state);
    }
    if (r < 0 || fchdir(pool->lock_fd) < 0)
        return error_add(err, r < 0 ? r : -errno, "cannot lock '%s/" POOL_FOLDER "'", state);
    return 0;
}

int pool_open(Pool *pool, Error *err) {
    struct statfs host;
    int r = directory_create(AT_FDCWD, POOL_MOUNT, 0700, err);
    if (r < 0)
        return r;
    if (statfs(".", &host) < 0)
        return error_add(err, -errno, "cannot examine the state directory");

    if ((uint32_t) host.f_type != BTRFS_SUPER_MAGIC || access(IMAGE_FILE, F_OK) == 0)
        r = image_mount(&pool->image, POOL_MOUNT, err);
    /* Access times would make every file that is read count as touched. */
    else if (mount(POOL_MOUNT, POOL_MOUNT, NULL, MS_BIND, NULL) < 0 ||
             mount(NULL, POOL_MOUNT, NULL, MS_REMOUNT | MS_BIND | MS_NOATIME | MS_NOSUID | MS_NODEV, NULL) < 0)
        r = error_add(err, -errno, "cannot mount the sandbox pool");
    if (r < 0 || (r = directory_create(AT_FDCWD, POOL_VOLUMES, 0700, err)) < 0 ||
        (r = directory_create(AT_FDCWD, POOL_RECORDS, 0700, err)) < 0)
        return r;

    pool->backend = &backend_btrfs;
    pool->volumes_fd = open(POOL_VOLUMES, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return pool->volumes_fd < 0 ? error_add(err, -errno, "cannot open the sandbox pool") : 0;
}

void pool_close(Pool *pool, bool discard) {
    fd_release(&pool->volumes_fd);
    image_unmount(&pool->image, POOL_MOUNT, discard);
    fd_release(&pool->lock_fd);
}

static uint64_t free_bytes(const Pool *pool) {
    struct statfs status;
    return fstatfs(pool->volumes_fd, &status) < 0 ? 0 : (uint64_t) status.f_bavail * (uint64_t) status.f_bsize;
}

int pool_reserve(Pool *pool, uint64_t bytes, Error *err) {
    if (free_bytes(pool) >= bytes + HEADROOM)
        return 0;

    HOLD(&pool->growing);
    Error cause = {.message = "the state directory's disk has no space left"};
    if (pool->image.file_fd >= 0 && free_bytes(pool) < bytes + HEADROOM)
        (void) image_grow(&pool->image, pool->volumes_fd, bytes + HEADROOM, &cause);
    if (free_bytes(pool) < bytes + FULL_BELOW)
        return error_set(err, -ENOSPC, "the sandbox pool is full: %s", cause.message);
    return 0;
}
