#include "base/fs.h"

#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "base/quantity.h"
#include "base/text.h"

int fd_write_all(int fd, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(fd, (const char *) data + done, size - done);
        if (written < 0 && errno != EINTR)
            return -errno;
        if (written > 0)
            done += (size_t) written;
    }
    return 0;
}

int fd_read_all(int fd, size_t limit, Buffer *out) {
    char chunk[65536];

    for (size_t total = 0;;) {
        ssize_t size = read(fd, chunk, sizeof chunk);
        if (size < 0 && errno == EINTR)
            continue;
        if (size <= 0)
            return size < 0 ? -errno : 0;
        total += (size_t) size;
        if (total > limit)
            return -EFBIG;
        buffer_append(out, chunk, (size_t) size);
    }
}

int file_read_split(int dir_fd, const char *path, char separator, Strings *out) {
    SCOPED(fd_release) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    SCOPED(buffer_release) Buffer text = {0};

    int r = fd < 0 ? -errno : fd_read_all(fd, (size_t) 64 << 20, &text);
    if (r >= 0 && text.size > 0)
        strings_split(out, text.data, text.size - (text.data[text.size - 1] == '\n'), separator);
    return r;
}

int file_write_text(int dir_fd, const char *path, int flags, mode_t mode, const char *text) {
    SCOPED(fd_release) int fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC | flags, mode);
    return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

bool fd_is_ready(int fd, short events, int timeout_msec) {
    return TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, events, 0}, 1, timeout_msec)) > 0;
}

int file_read(int dir_fd, const char *path, size_t limit, Buffer *out, Error *err) {
    SCOPED(fd_release) int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    int r = fd < 0 ? -errno : fd_read_all(fd, limit, out);

    if (r == -EFBIG)
        return error_set(err, r, "'%s' is larger than the limit of %zu bytes", path, limit);
    return r < 0 ? error_add(err, r, "cannot read '%s'", path) : 0;
}

int directory_sync(int dir_fd, const char *path, Error *err) {
    SCOPED(fd_release) int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fsync(fd) < 0)
        return error_add(err, -errno, "cannot sync '%s'", path);
    return 0;
}

int file_replace(int dir_fd, const char *path, const void *data, size_t size, mode_t mode, Error *err) {
    SCOPED(memory_release) char *parent = path_parent(path);
    SCOPED(memory_release) char *sibling = xformat("%s/.darn-%d.tmp", parent, gettid());

    (void) unlinkat(dir_fd, sibling, 0);
    SCOPED(fd_release) int fd = openat(dir_fd, sibling, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    int r = fd < 0 ? -errno : fd_write_all(fd, data, size);
    if (r >= 0 && (fsync(fd) < 0 || renameat(dir_fd, sibling, dir_fd, path) < 0))
        r = -errno;
    if (r < 0) {
        (void) unlinkat(dir_fd, sibling, 0);
        return error_add(err, r, "cannot write '%s'", path);
    }
    return directory_sync(dir_fd, parent, err);
}

int directory_create(int dir_fd, const char *path, mode_t mode, Error *err) {
    if (mkdirat(dir_fd, path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || !strchr(path, '/'))
        return error_add(err, -errno, "cannot create '%s'", path);

    SCOPED(memory_release) char *parent = path_parent(path);
    int r = directory_create(dir_fd, parent, mode, err);
    if (r >= 0 && mkdirat(dir_fd, path, mode) < 0 && errno != EEXIST)
        return error_add(err, -errno, "cannot create '%s'", path);
    return r;
}

int directory_list(int dir_fd, const char *path, Strings *out, Error *err) {
    SCOPED(fd_release) int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(dir_release) DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir)
        return error_add(err, -errno, "cannot list '%s'", path);
    fd = -1;

    for (struct dirent *entry; (errno = 0, entry = readdir(dir));)
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            strings_add(out, entry->d_name);
    if (errno != 0)
        return error_add(err, -errno, "cannot list '%s'", path);
    strings_sort(out);
    return 0;
}

int directory_flock(int dir_fd, const char *path, int how) {
    SCOPED(fd_release) int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 || TEMP_FAILURE_RETRY(flock(fd, how)) < 0 ? -errno : fd_move(&fd);
}

int fd_lock_wait(int fd, uint64_t timeout_usec) {
    for (uint64_t deadline = monotonic_usec() + timeout_usec; flock(fd, LOCK_EX | LOCK_NB) < 0; usleep(2000))
        if (errno != EWOULDBLOCK || monotonic_usec() >= deadline)
            return -errno;
    return 0;
}

static int subtree_remove(int dir_fd, const char *path, unsigned depth, Error *err) {
    if (unlinkat(dir_fd, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return error_add(err, -errno, "cannot remove '%s'", path);

    if (depth > PATH_MAX / 2)
        return error_set(err, -ENAMETOOLONG, "cannot remove folders nested more than %d deep", PATH_MAX / 2);
    if (geteuid() != 0 && fchmodat(dir_fd, path, 0700, AT_SYMLINK_NOFOLLOW) < 0 && errno != EPERM)
        return error_add(err, -errno, "cannot remove '%s'", path);
    SCOPED(fd_release) int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_add(err, -errno, "cannot open '%s'", path);
    SCOPED(strings_release) Strings names = {0};
    int r = directory_list(fd, ".", &names, err);
    for (size_t i = 0; r >= 0 && i < names.count; i++)
        r = subtree_remove(fd, names.items[i], depth + 1, err);
    if (r >= 0 && unlinkat(dir_fd, path, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return error_add(err, -errno, "cannot remove '%s'", path);
    return r;
}

int tree_remove(int dir_fd, const char *path, Error *err) {
    return subtree_remove(dir_fd, path, 0, err);
}

int open_beneath(int dir_fd, const char *path, int flags, mode_t mode) {
    struct open_how how = {
        .flags = (unsigned) flags | O_CLOEXEC,
        .mode = flags & O_CREAT ? mode : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    long fd = syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd < 0 ? -errno : (int) fd;
}

bool path_is_clean(const char *path) {
    if (strlen(path) >= PATH_MAX)
        return false;
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length)
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
}

bool path_is_within(const char *path, const char *folder) {
    const char *rest = text_empty(folder) ? NULL : text_after(path, folder);
    return rest && (!*rest || *rest == '/' || text_ends_with(folder, "/"));
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return !slash ? xstrdup(".") : xstrndup(path, slash == path ? 1 : (size_t) (slash - path));
}

char *path_absolute(const char *path) {
    SCOPED(memory_release) char *here = path[0] == '/' ? NULL : get_current_dir_name();
    char *whole = here ? xformat("%s/%s", here, path) : xstrdup(path);

    for (size_t length = strlen(whole); length > 1 && whole[length - 1] == '/'; length--)
        whole[length - 1] = '\0';
    return whole;
}

int file_write_below(const char *folder, const char *name, const void *data, size_t size, mode_t mode, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/%s", folder, name), *parent = path_parent(path);

    int r = directory_create(AT_FDCWD, parent, mode | (mode & 0444) >> 2, err);
    if (r < 0)
        return r;
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    r = fd < 0 ? -errno : fd_write_all(fd, data, size);
    return r < 0 ? error_add(err, r, "cannot write '%s'", path) : 0;
}
