#include "sandbox/service/storage/footprint.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/quantity.h"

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
        (void) directory_list(fd, ".", &children, &(Error){0});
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
        (void) directory_list(AT_FDCWD, "/proc", &pids, &(Error){0});
    FOR_EACH_STRING (pid, &pids) {
        SCOPED(memory_release) char *folder = xformat("/proc/%s/fd", pid);
        SCOPED(strings_release) Strings fds = {0};
        if (namespace_of(pid) == container)
            (void) directory_list(AT_FDCWD, folder, &fds, &(Error){0});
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

uint64_t footprint_measure(int dir_fd, const char *name, uint64_t since_usec, pid_t init) {
    return tree_measure(dir_fd, name, since_usec, 0) + deleted_measure(init);
}
