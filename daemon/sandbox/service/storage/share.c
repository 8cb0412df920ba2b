
#include <linux/magic.h>
#include <sys/param.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "sandbox/service/storage/volume.h"

/* A volume may hold this many times what it leaves free. A `disk` that someone chose is cut short only at the end. */
#define USUAL_FACTOR 2
#define CHOSEN_FACTOR 16
/* A writer of less is not what filled the pool. */
#define LEAST_SHARE (64 * MIB)
/* When others take the room, a volume that was within its share may still write this part of what is left. */
#define GRACE_DIVISOR 8
/* Without quotas a fast writer may leave nothing before it is seen. The pool allows twice this below its floor. */
#define LEAST_GRACE (8 * MIB)
#define NEAR_DIVISOR 12
/* Smaller changes are not worth telling the kernel, or ending a command that only tidies up. */
#define SLACK (2 * MIB)
#define NOTED_STEP (32 * MIB)
/* Measuring takes at most one part in this many of the time. */
#define MEASURE_DUTY 4
#define DEPTH_LIMIT 256
#define BLOCK_SIZE 512
/* What a name and an inode cost, even if the file is empty. */
#define ENTRY_BYTES 512
/* Files are stamped by a clock that lags. */
#define STAMP_LAG_USEC (10 * USEC_PER_MSEC)

static uint64_t tree_measure(int dir_fd, const char *name, uint64_t since_usec, unsigned depth) {
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;

    uint64_t changed_usec = (uint64_t) status.st_ctim.tv_sec * USEC_PER_SEC + (uint64_t) status.st_ctim.tv_nsec / 1000;
    uint64_t names = S_ISDIR(status.st_mode) ? 1 : status.st_nlink ?: 1;
    uint64_t bytes =
        changed_usec + STAMP_LAG_USEC < since_usec ? 0 : ENTRY_BYTES + (uint64_t) status.st_blocks * BLOCK_SIZE / names;
    if (!S_ISDIR(status.st_mode) || depth >= DEPTH_LIMIT)
        return bytes;

    SCOPED(fd_release) int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    SCOPED(strings_release) Strings children = {0};
    if (fd >= 0)
        (void) directory_list(fd, ".", &children, IGNORE_ERROR("it counts as nothing"));
    FOR_EACH_STRING (child, &children)
        bytes += tree_measure(fd, child, since_usec, depth + 1);
    return bytes;
}

static ino_t namespace_of(const char *pid) {
    SCOPED(memory_release) char *path = xformat("/proc/%s/ns/pid", pid);
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

static uint64_t deleted_measure(pid_t init) {
    SCOPED(memory_release) char *first = xformat("%d", init);
    SCOPED(strings_release) Strings pids = {0}, seen = {0};
    ino_t container = namespace_of(first);
    uint64_t bytes = 0;

    if (container != 0)
        (void) directory_list(AT_FDCWD, "/proc", &pids, IGNORE_ERROR("it counts as nothing"));
    FOR_EACH_STRING (pid, &pids) {
        SCOPED(memory_release) char *folder = xformat("/proc/%s/fd", pid);
        SCOPED(strings_release) Strings fds = {0};
        if (namespace_of(pid) == container)
            (void) directory_list(AT_FDCWD, folder, &fds, IGNORE_ERROR("it counts as nothing"));
        FOR_EACH_STRING (fd, &fds) {
            SCOPED(memory_release) char *path = xformat("%s/%s", folder, fd);
            struct stat status;
            struct statfs system;
            if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_nlink > 0 ||
                statfs(path, &system) < 0 || system.f_type == TMPFS_MAGIC)
                continue;
            SCOPED(memory_release) char *key = xformat("%ju %ju", (uintmax_t) status.st_dev, (uintmax_t) status.st_ino);
            if (strings_contain(&seen, key))
                continue;
            strings_adopt(&seen, MOVE(key));
            bytes += (uint64_t) status.st_blocks * BLOCK_SIZE;
        }
    }
    return bytes;
}

/* The blocks of the files under 'name' that changed since 'since_usec', and of the deleted files that the container of
 * the process 'init' keeps open; 0 is no container. It walks the whole tree, which may be changing, and follows no
 * link. What it cannot read counts as nothing. */
static uint64_t footprint_measure(int dir_fd, const char *name, uint64_t since_usec, pid_t init) {
    return tree_measure(dir_fd, name, since_usec, 0) + deleted_measure(init);
}

static uint64_t limit_for(const Share *share, uint64_t bytes, uint64_t room, uint64_t disk) {
    uint64_t factor = disk > 0 ? CHOSEN_FACTOR : USUAL_FACTOR;
    uint64_t fair = (bytes - share->base_bytes + room) / (factor + 1) * factor;
    uint64_t limit = share->base_bytes + (fair > LEAST_SHARE ? fair : LEAST_SHARE);
    uint64_t grace = MIN(bytes + MAX(room / GRACE_DIVISOR, LEAST_GRACE), share->limit);

    limit = grace > limit ? grace : limit;
    return disk > 0 && disk < limit ? disk : limit;
}

static uint64_t distance(uint64_t a, uint64_t b) {
    return a > b ? a - b : b - a;
}

static int quota_follow(Volume *volume, uint64_t disk, Error *err) {
    Share *share = &volume->share;
    QuotaUsage usage = volume_usage(volume);
    uint64_t room = pool_room(volume->pool);

    if (!share->begun || usage.bytes < share->base_bytes)
        share->base_bytes = share->noted_bytes = usage.bytes;
    if (distance(usage.bytes, share->noted_bytes) >= NOTED_STEP) {
        share->noted_bytes = usage.bytes;
        pool_note_use(volume->pool);
    }
    share->bytes = usage.bytes;
    share->limit = limit_for(share, usage.bytes, room, disk);

    uint64_t change = distance(share->limit, share->kernel_limit);
    if (!share->begun || (change > 0 && share->limit == disk) ||
        change > SLACK + distance(share->limit, usage.bytes) / GRACE_DIVISOR) {
        int r = volume_limit(volume, share->limit, err);
        if (r < 0)
            return r;
        share->kernel_limit = share->limit;
    }

    /* A large allocation is refused whole, well short of the limit. */
    uint64_t taken = usage.bytes - share->base_bytes, near = (taken < room ? taken : room) / NEAR_DIVISOR;
    return usage.full || (usage.limit > 0 && usage.bytes + near >= usage.limit) ? SHARE_REFUSING : SHARE_WITHIN;
}

static ShareState footprint_follow(Volume *volume, uint64_t disk, pid_t init) {
    Share *share = &volume->share;
    uint64_t room = pool_room(volume->pool), began = monotonic_usec();

    if (!share->begun) {
        share->since_usec = realtime_usec();
        share->limit = limit_for(share, 0, room, disk);
    }
    share->gone_bytes += share->room > room ? share->room - room : 0;
    share->room = room;

    /* What its writers added before they died must not be held against the next command, which may be an `rm`. */
    if (share->just_ended) {
        share->just_ended = false;
        share->ended_bytes = share->bytes =
            footprint_measure(volume->pool->volumes_fd, volume->id, share->since_usec, init);
        return SHARE_WITHIN;
    }

    /* Had it taken all that went, would it be past its limit? */
    uint64_t most = share->bytes + share->gone_bytes;
    if (share->gone_bytes < SLACK || most < limit_for(share, share->bytes, room, disk) || began < share->measure_usec)
        return SHARE_WITHIN;

    uint64_t before = share->bytes;
    share->bytes = footprint_measure(volume->pool->volumes_fd, volume->id, share->since_usec, init);
    share->gone_bytes = 0;
    share->measure_usec = began + (monotonic_usec() - began) * MEASURE_DUTY;
    share->limit = limit_for(share, share->bytes, room, disk);
    share->ended_bytes = share->bytes < share->ended_bytes ? share->bytes : share->ended_bytes;
    if (share->bytes < share->limit || share->bytes <= before || share->bytes < share->ended_bytes + SLACK)
        return SHARE_WITHIN;
    share->just_ended = true;
    return SHARE_EXCEEDED;
}

int share_look(Volume *volume, uint64_t disk, pid_t init, Error *err) {
    HOLD(&volume->share.mutex);
    int r =
        volume->pool->quotas.unenforced ? (int) footprint_follow(volume, disk, init) : quota_follow(volume, disk, err);
    volume->share.begun |= r >= 0;
    return r;
}
