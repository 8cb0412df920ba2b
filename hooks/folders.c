#include "hooks/folders.h"

#include <sys/inotify.h>

#include "base/text.h"

/* Closing after a write is there for programs that write through a memory mapping. */
#define EVENTS                                                                                                         \
    (IN_CREATE | IN_DELETE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_MOVE | IN_MOVE_SELF | IN_DELETE_SELF)

int folders_open(Folders *ret_folders, Error *err) {
    *ret_folders = (Folders){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
    if (ret_folders->fd >= 0)
        return 0;
    if (errno == EMFILE)
        return error_set(err, -ENOSPC,
                         "the kernel allows no more file watchers: raise the sysctl fs.inotify.max_user_instances");
    return error_add(err, -errno, "cannot watch files");
}

void folders_release(Folders *folders) {
    for (size_t i = 0; i < folders->count; i++)
        free(folders->items[i].path);
    free(folders->items);
    fd_release(&folders->fd);
    *folders = (Folders){.fd = -1};
}

/* The index of the first folder whose id is not smaller. */
static size_t position_of(const Folders *folders, int id) {
    size_t low = 0, high = folders->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (folders->items[middle].id < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int folders_add(Folders *folders, const char *top, const char *path, Error *err) {
    SCOPED(memory_release) char *whole = xformat("%s/%s", top, path);

    int id = inotify_add_watch(folders->fd, whole, EVENTS | IN_ONLYDIR | IN_DONT_FOLLOW | IN_EXCL_UNLINK);
    if (id < 0 && errno == ENOSPC)
        return error_set(err, -ENOSPC,
                         "the kernel allows no more than these %zu watched folders: raise the sysctl "
                         "fs.inotify.max_user_watches, or let git ignore large folders",
                         folders->count);
    if (id < 0 && *path && (errno == ENOENT || errno == ENOTDIR || errno == EACCES || errno == ENAMETOOLONG))
        return 0;
    if (id < 0)
        return error_add(err, -errno, "cannot watch '%s'", whole);

    size_t at = position_of(folders, id);
    if (at < folders->count && folders->items[at].id == id) {
        free(folders->items[at].path);
    } else {
        (void) ARRAY_PUSH(folders->items, folders->count);
        memmove(folders->items + at + 1, folders->items + at, (folders->count - 1 - at) * sizeof *folders->items);
    }
    folders->items[at] = (WatchedFolder){.id = id, .path = xstrdup(path)};
    return 1;
}

const char *folders_path(const Folders *folders, int id) {
    size_t at = position_of(folders, id);
    return at < folders->count && folders->items[at].id == id ? folders->items[at].path : NULL;
}

size_t folders_mark(Folders *folders, const char *path) {
    size_t count = 0;

    for (size_t i = 0; i < folders->count; i++) {
        const char *rest = text_after(folders->items[i].path, path);
        folders->items[i].marked = rest && (!*path || !*rest || *rest == '/');
        count += folders->items[i].marked;
    }
    return count;
}

void folders_drop_marked(Folders *folders) {
    size_t kept = 0;

    for (size_t i = 0; i < folders->count; i++) {
        if (folders->items[i].marked) {
            (void) inotify_rm_watch(folders->fd, folders->items[i].id);
            free(folders->items[i].path);
        } else {
            folders->items[kept++] = folders->items[i];
        }
    }
    folders->count = kept;
}

void folders_forget(Folders *folders, int id) {
    size_t at = position_of(folders, id);

    if (at == folders->count || folders->items[at].id != id)
        return;
    free(folders->items[at].path);
    folders->count--;
    memmove(folders->items + at, folders->items + at + 1, (folders->count - at) * sizeof *folders->items);
}
