#include "sandbox/service/isolation/rootfs.h"

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/isolation/rootless.h"

#define UNPACKED "rootfs"
#define UNPACK_TIMEOUT_USEC (30 * USEC_PER_MINUTE)

/* Where a tarball is unpacked: named by its file, and by the FNV-1a hash of its whole path. */
static char *folder_name(const char *tarball) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const char *at = tarball; *at; at++)
        hash = (hash ^ (unsigned char) *at) * UINT64_C(0x100000001b3);
    return xformat(UNPACKED "/%.64s-%016jx", path_name(tarball), (uintmax_t) hash);
}

static int tar_run(const char *tarball, const char *folder, Error *err) {
    SCOPED(process_result_release) ProcessResult result = {0};
    const char *argv[] = {"tar",
                          "--extract",
                          "--file",
                          tarball,
                          "--directory",
                          folder,
                          "--anchored",
                          "--exclude=dev",
                          "--exclude=./dev",
                          "--numeric-owner",
                          rootless_active() ? "--no-same-owner" : "--same-owner",
                          NULL};
    int r = process_run(&(ProcessRun){.process.argv = argv, .timeout_usec = UNPACK_TIMEOUT_USEC}, &result, err);
    if (r < 0 || (result.status == 0 && !result.timed_out))
        return r;
    /* tar names the cause first, and sums up last. */
    SCOPED(memory_release)
    char *cause = text_last_line(buffer_text(&result.log), strcspn(buffer_text(&result.log), "\n"));
    return error_set(err, -EIO, "%s", result.timed_out ? "tar took too long" : cause);
}

/* The stamp is written last, so a crash leaves a folder that is unpacked again. */
static int tarball_unpack(const char *tarball, const struct stat *status, const char *folder, Error *err) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static Strings in_use;
    HOLD(&mutex);
    if (strings_contain(&in_use, folder))
        return 0;

    SCOPED(memory_release) char *path = xformat("%s stamp", folder);
    SCOPED(memory_release)
    char *stamp = xformat("%s %jd %jd.%ld", tarball, (intmax_t) status->st_size, (intmax_t) status->st_ctim.tv_sec,
                          status->st_ctim.tv_nsec);
    SCOPED(buffer_release) Buffer old = {0};
    if (file_read(AT_FDCWD, path, MIB, &old, IGNORE_ERROR("it is unpacked then")) < 0 || !text_equal(old.data, stamp)) {
        int r = tree_remove(AT_FDCWD, path, err);
        if (r < 0 || (r = tree_remove(AT_FDCWD, folder, err)) < 0 ||
            (r = directory_create(AT_FDCWD, folder, 0755, err)) < 0)
            return r;
        SCOPED(fd_release) int fd = open(UNPACKED, O_RDONLY | O_CLOEXEC);
        if ((r = tar_run(tarball, folder, err)) >= 0 && syncfs(fd) < 0)
            r = error_add(err, -errno, "cannot write it out");
        if (r < 0 || (r = file_replace(AT_FDCWD, path, stamp, strlen(stamp), 0600, err)) < 0) {
            (void) tree_remove(AT_FDCWD, folder, IGNORE_ERROR("the next use removes it"));
            return r;
        }
    }
    strings_add(&in_use, folder);
    return 0;
}

int rootfs_open(const char *path, int *ret_fd, Error *err) {
    path = path ?: "/";
    int r;
    struct stat status;
    if (stat(path, &status) < 0)
        return error_add(err, -errno, "cannot find the root file system '%s'", path);
    SCOPED(memory_release) char *folder = S_ISDIR(status.st_mode) ? xstrdup(path) : folder_name(path);
    if (!S_ISDIR(status.st_mode) && (r = tarball_unpack(path, &status, folder, err)) < 0)
        return error_add(err, r, "cannot unpack the root file system '%s'", path);

    SCOPED(fd_release) int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_add(err, -errno, "cannot open the root file system '%s'", path);
    if (faccessat(fd, "usr", F_OK, AT_SYMLINK_NOFOLLOW) < 0 && faccessat(fd, "bin", F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return error_set(err, -EINVAL, "'%s' is not a root file system: it has neither usr nor bin at its top", path);
    *ret_fd = fd_move(&fd);
    return 0;
}
