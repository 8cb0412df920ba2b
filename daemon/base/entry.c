#include "base/entry.h"

#include <limits.h>

#include "base/fs.h"

EntryMode entry_mode_of(mode_t mode) {
    if (S_ISREG(mode))
        return mode & S_IXUSR ? ENTRY_EXECUTABLE : ENTRY_FILE;
    return S_ISLNK(mode) ? ENTRY_LINK : S_ISDIR(mode) ? ENTRY_DIRECTORY : ENTRY_OTHER;
}

static int content_read(int dir_fd, const char *path, int path_fd, size_t limit, Entry *entry) {
    if (entry->mode == ENTRY_LINK) {
        char target[PATH_MAX];
        ssize_t size = readlinkat(path_fd, "", target, sizeof target);
        if (size < 0)
            return -errno;
        buffer_append(&entry->content, target, (size_t) size);
    } else if (S_ISREG(entry->mode)) {
        SCOPED(fd_release) int fd = open_beneath(dir_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
        return fd < 0 ? fd : fd_read_all(fd, limit, &entry->content);
    }
    return 0;
}

int entry_read(int dir_fd, const char *path, size_t limit, Entry *ret_entry, Error *err) {
    SCOPED(entry_release) Entry entry = {0};
    SCOPED(fd_release) int fd = open_beneath(dir_fd, path, O_PATH | O_NOFOLLOW, 0);
    struct stat status;

    *ret_entry = entry;
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP)
        return 0;
    if (fd < 0 || fstat(fd, &status) < 0)
        return error_add(err, fd < 0 ? fd : -errno, "cannot read '%s'", path);

    entry.mode = entry_mode_of(status.st_mode);
    bool too_large = S_ISREG(status.st_mode) && (size_t) status.st_size > limit;
    int r = too_large ? -EFBIG : content_read(dir_fd, path, fd, limit, &entry);
    if (r < 0)
        return error_add(err, r, "cannot read '%s'", path);
    *ret_entry = MOVE(entry);
    return 0;
}

bool entry_equal(const Entry *a, const Entry *b) {
    return a->mode == b->mode && buffer_equal(&a->content, &b->content);
}

Entry entry_copy(const Entry *entry) {
    Entry copy = {.mode = entry->mode};
    buffer_append(&copy.content, entry->content.data, entry->content.size);
    return copy;
}

void entry_release(Entry *entry) {
    buffer_release(&entry->content);
    entry->mode = ENTRY_ABSENT;
}
