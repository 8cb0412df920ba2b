/* Volumes as plain folders, for hosts without root or btrfs. A fork copies every file, sharing its blocks where the
 * file system can. The source may be changing under a hostile sandbox, so each name is pinned by a descriptor before
 * it is examined, and nothing is opened until it is known to be a file or a folder. */
#include <limits.h>
#include <linux/fs.h>
#include <search.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/storage/backend.h"
#include "sandbox/service/storage/layout.h"

#define DEPTH_LIMIT 256
#define CHUNK (8 * MIB)
#define ENTRY_OVERHEAD (16 * KIB)

/* The first copy of a file that has several names. */
typedef struct Link {
    ino_t inode;
    char path[];
} Link;

typedef struct Copy {
    const Room *room;
    uint64_t unreserved;
    int top_fd;
    Buffer path; /* Of the entry in hand, below top_fd. */
    void *links;
    Error *err;
} Copy;

static int link_order(const void *a, const void *b) {
    ino_t x = ((const Link *) a)->inode, y = ((const Link *) b)->inode;
    return (x > y) - (x < y);
}

/* The helpers return 0 or a negative errno. */
static int room_take(Copy *copy, uint64_t bytes) {
    if ((copy->unreserved += bytes) < CHUNK)
        return 0;
    copy->unreserved = 0;
    return copy->room->reserve(copy->room->userdata, CHUNK, copy->err);
}

static int content_copy(Copy *copy, int from, int to, off_t size) {
    if (size == 0 || ioctl(to, FICLONE, from) == 0)
        return 0;
    for (off_t at = 0; at < size && (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t end = lseek(from, at, SEEK_HOLE), written_to = at;
        size_t length = end <= at ? 0 : (uint64_t) (end - at) < CHUNK ? (size_t) (end - at) : CHUNK;
        int r = room_take(copy, length);
        ssize_t copied = r < 0 ? 0 : copy_file_range(from, &at, to, &written_to, length, 0);
        if (r < 0 || copied < 0)
            return r < 0 ? r : -errno;
        if (copied == 0)
            break;
    }
    return ftruncate(to, size) < 0 ? -errno : 0;
}

/* Overlayfs marks replaced folders with extended attributes. Those that we may not set are left out. */
static int attributes_copy(int from, int to, const struct stat *status) {
    if (fchown(to, status->st_uid, status->st_gid) < 0)
        return -errno;
    if (flistxattr(from, NULL, 0) > 0) {
        SCOPED(memory_release) char *names = xalloc(XATTR_LIST_MAX), *value = xalloc(XATTR_SIZE_MAX);
        ssize_t total = flistxattr(from, names, XATTR_LIST_MAX);
        for (char *name = names; name - names < total; name += strlen(name) + 1) {
            ssize_t size = fgetxattr(from, name, value, XATTR_SIZE_MAX);
            if (size >= 0 && fsetxattr(to, name, value, (size_t) size, 0) < 0 && errno != EPERM && errno != EACCES)
                return -errno;
        }
    }
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    return fchmod(to, status->st_mode & 07777) < 0 || futimens(to, times) < 0 ? -errno : 0;
}

static int file_copy(Copy *copy, int pinned, int to_dir, const char *name, const struct stat *status) {
    if (status->st_nlink > 1) {
        Link *link = xalloc(sizeof *link + copy->path.size + 1);
        link->inode = status->st_ino;
        memcpy(link->path, copy->path.data, copy->path.size);
        Link **first = tsearch(link, &copy->links, link_order);
        if (!first || *first != link) {
            free(link);
            if (first && linkat(copy->top_fd, (*first)->path, to_dir, name, 0) == 0)
                return 0;
        }
    }
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", pinned);
    SCOPED(fd_release) int from = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    SCOPED(fd_release) int to = from < 0 ? -1 : openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = to < 0 ? -errno : content_copy(copy, from, to, status->st_size);
    return r < 0 ? r : attributes_copy(from, to, status);
}

/* Links, pipes, sockets, and the devices that stand for removed files in an overlay. */
static int node_copy(int pinned, int to_dir, const char *name, const struct stat *status) {
    char target[PATH_MAX] = "";
    const struct timespec times[] = {status->st_atim, status->st_mtim};
    if (S_ISLNK(status->st_mode)
            ? readlinkat(pinned, "", target, sizeof target - 1) < 0 || symlinkat(target, to_dir, name) < 0
            : mknodat(to_dir, name, status->st_mode, 0) < 0 || fchmodat(to_dir, name, status->st_mode & 0777, 0) < 0)
        return -errno;
    return fchownat(to_dir, name, status->st_uid, status->st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
                   utimensat(to_dir, name, times, AT_SYMLINK_NOFOLLOW) < 0
               ? -errno
               : 0;
}

static int entry_copy(Copy *copy, int from_dir, const char *source, int to_dir, const char *name, unsigned depth);

static int folder_copy(Copy *copy, int pinned, int to_dir, const char *name, const struct stat *status,
                       unsigned depth) {
    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    SCOPED(fd_release) int from = -1, to = -1;
    SCOPED(strings_release) Strings children = {0};
    if (depth > DEPTH_LIMIT)
        return error_set(copy->err, -ELOOP, "folders are nested more than %d deep", DEPTH_LIMIT);
    if ((from = openat(pinned, ".", flags)) < 0 || mkdirat(to_dir, name, 0700) < 0 ||
        (to = openat(to_dir, name, flags)) < 0)
        return -errno;

    int r = directory_list(from, ".", &children, copy->err);
    for (size_t i = 0; r >= 0 && i < children.count; i++)
        if (depth > 0 || !text_equal(children.items[i], "work"))
            r = entry_copy(copy, from, children.items[i], to, children.items[i], depth + 1);
    return r < 0 ? r : attributes_copy(from, to, status);
}

static int entry_copy(Copy *copy, int from_dir, const char *source, int to_dir, const char *name, unsigned depth) {
    size_t parent_size = copy->path.size;
    buffer_printf(&copy->path, "%s%s", depth > 0 ? "/" : "", name);

    struct stat status;
    SCOPED(fd_release) int pinned = openat(from_dir, source, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    int r = room_take(copy, ENTRY_OVERHEAD);
    if (r < 0)
        return r;
    if (pinned < 0 || fstat(pinned, &status) < 0)
        r = errno == ENOENT && depth > 0 ? 0 : -errno;
    else if (S_ISDIR(status.st_mode))
        r = folder_copy(copy, pinned, to_dir, name, &status, depth);
    else
        r = S_ISREG(status.st_mode) ? file_copy(copy, pinned, to_dir, name, &status)
                                    : node_copy(pinned, to_dir, name, &status);
    if (r >= 0)
        copy->path.data[copy->path.size = parent_size] = '\0';
    return r;
}

static int copy_create(int dir_fd, const char *name, Error *err) {
    return mkdirat(dir_fd, name, 0755) < 0 ? error_add(err, -errno, "cannot create a volume") : 0;
}

static int copy_copy(int dir_fd, const char *source, const char *name, bool frozen, const Room *room, Error *err) {
    (void) frozen;
    Copy copy = {.room = room, .top_fd = dir_fd, .err = err};
    int r = entry_copy(&copy, dir_fd, source, dir_fd, name, 0);
    if (r < 0)
        r = error_add(err, r, "cannot copy the sandbox's '%.200s'", strchr(buffer_text(&copy.path), '/') ?: "/");
    tdestroy(copy.links, free);
    buffer_release(&copy.path);
    return r;
}

int tree_copy(int folder_fd, int dir_fd, const char *name, const Room *room, Error *err) {
    Copy copy = {.room = room, .top_fd = dir_fd, .err = err};

    buffer_puts(&copy.path, ".");
    int r = entry_copy(&copy, folder_fd, ".", dir_fd, name, 1);
    tdestroy(copy.links, free);
    buffer_release(&copy.path);
    return r < 0 ? error_add(err, r, "cannot copy a folder") : 0;
}

static int copy_changes(int dir_fd, const char *origin, const char *current, Strings *out_paths, Error *err) {
    SCOPED(memory_release) char *old = origin ? xformat("%s/" LAYOUT_PROJECT, origin) : NULL;
    SCOPED(memory_release) char *new = xformat("%s/" LAYOUT_PROJECT, current);
    SCOPED(fd_release) int old_fd = old ? open_beneath(dir_fd, old, O_RDONLY | O_DIRECTORY, 0) : -1;
    SCOPED(fd_release) int new_fd = open_beneath(dir_fd, new, O_RDONLY | O_DIRECTORY, 0);
    if (new_fd < 0 || (old && old_fd < 0))
        return error_add(err, new_fd < 0 ? new_fd : old_fd, "cannot open the sandbox's copy");

    Comparison comparison = {.old_fd = old_fd, .new_fd = new_fd, .by_content = true};
    return comparison_finish(&comparison, comparison_add_folder(&comparison, "", err), out_paths);
}

const Backend backend_copy = {"copy", copy_create, copy_copy, tree_remove, copy_changes};
