/* The receiving side of an upload. Root writes here into a tree that the sandbox controls, so it takes one name at a
 * time, follows no link and never opens an existing file. After a failure it reads on, to stay in step. */
#include <limits.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/requests/requests.h"
#include "sandbox/service/storage/layout.h"

#define RESERVE_STEP (8 * MIB)
#define ENTRY_OVERHEAD (16 * KIB)
#define NO_SPACE_RETRIES 3

typedef struct Upload {
    Pool *pool;
    int project_fd;
    char *folder; /* Kept open, because files come folder by folder. */
    int folder_fd;
    char *path; /* The latest entry. */
    int file_fd;
    off_t written;
    struct timespec mtime;
    uint64_t unreserved;
} Upload;

static void upload_release(Upload *upload) {
    fd_release(&upload->project_fd);
    fd_release(&upload->folder_fd);
    fd_release(&upload->file_fd);
    free(upload->folder);
    free(upload->path);
}

/* The helpers return 0 or a negative errno, and may be called again after a failure. */
static int file_append(Upload *upload, const Frame *frame) {
    int r = fd_write_all(upload->file_fd, frame->data, frame->size);
    if (r < 0)
        return lseek(upload->file_fd, upload->written, SEEK_SET) < 0 ? -errno : r;
    upload->written += (off_t) frame->size;
    return 0;
}

static int file_finish(Upload *upload) {
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, upload->mtime};
    if (upload->file_fd >= 0 && futimens(upload->file_fd, times) < 0)
        return -errno;
    fd_release(&upload->file_fd);
    upload->written = 0;
    return 0;
}

static int folder_enter(Upload *upload) {
    SCOPED(memory_release) char *folder = path_parent(upload->path);
    if (upload->folder_fd < 0 || !text_equal(folder, upload->folder)) {
        fd_release(&upload->folder_fd);
        free(upload->folder);
        upload->folder_fd = folder_force(upload->project_fd, folder, 0755, HOST_USER_ID);
        upload->folder = MOVE(folder);
    }
    return upload->folder_fd < 0 ? upload->folder_fd : 0;
}

static int path_remove(Upload *upload) {
    SCOPED(memory_release) char *path = xstrdup(upload->path);
    free(MOVE(upload->folder));

    for (bool first = true; !text_equal(path, "."); first = false) {
        SCOPED(memory_release) char *parent = path_parent(path);
        SCOPED(fd_release) int fd = open_beneath(upload->project_fd, parent, O_RDONLY | O_DIRECTORY, 0);
        if (fd < 0)
            return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? 0 : fd;
        int r = first ? tree_remove(fd, path_name(path), IGNORE_ERROR("the errno is enough"))
                      : unlinkat(fd, path_name(path), AT_REMOVEDIR);
        if (r < 0)
            return first ? r : 0;
        free(path);
        path = MOVE(parent);
    }
    return 0;
}

static int entry_create(Upload *upload, mode_t mode, const char *target) {
    const char *name = path_name(upload->path);
    int dir_fd = upload->folder_fd;

    if (S_ISDIR(mode)) {
        SCOPED(fd_release) int fd = folder_force(dir_fd, name, 0755, HOST_USER_ID);
        return fd < 0 ? fd : 0;
    }
    if (S_ISLNK(mode))
        return symlinkat(target, dir_fd, name) < 0 ||
                       fchownat(dir_fd, name, HOST_USER_ID, HOST_USER_ID, AT_SYMLINK_NOFOLLOW) < 0
                   ? -errno
                   : 0;
    if (!S_ISREG(mode))
        return -EINVAL;
    int fd = upload->file_fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & 0777);
    return fd < 0 || fchown(fd, HOST_USER_ID, HOST_USER_ID) < 0 || ((mode & 022) && fchmod(fd, mode & 0777) < 0)
               ? -errno
               : 0;
}

static int entry_begin(Upload *upload, const Frame *frame) {
    WireEntry entry;
    if (frame->size <= sizeof entry || !memchr(frame->data + sizeof entry, '\0', frame->size - sizeof entry))
        return -EPROTO;
    memcpy(&entry, frame->data, sizeof entry);
    text_assign(&upload->path, frame->data + sizeof entry);
    upload->mtime = (struct timespec){entry.mtime_sec, entry.mtime_nsec};
    if (!path_is_clean(upload->path))
        return -EINVAL;
    if (entry.mode == 0)
        return path_remove(upload);

    size_t used = sizeof entry + strlen(upload->path) + 1;
    SCOPED(memory_release) char *target = xstrndup(frame->data + used, frame->size - used);
    int r = folder_enter(upload);
    if (r >= 0)
        r = entry_create(upload, entry.mode, target);
    if (r == -EEXIST &&
        (r = tree_remove(upload->folder_fd, path_name(upload->path), IGNORE_ERROR("the errno is enough"))) >= 0)
        r = entry_create(upload, entry.mode, target);
    return r;
}

static int frame_write(Upload *upload, const Frame *frame) {
    if (frame->type == FRAME_DATA)
        return file_append(upload, frame);
    int r = file_finish(upload);
    if (r < 0 || frame->type == FRAME_END)
        return r;
    return frame->type == FRAME_ENTRY ? entry_begin(upload, frame) : -EPROTO;
}

static int frame_apply(Upload *upload, const Frame *frame, Error *err) {
    int r = 0;
    upload->unreserved += frame->type == FRAME_ENTRY ? ENTRY_OVERHEAD : frame->size;
    if (upload->unreserved >= RESERVE_STEP) {
        upload->unreserved = 0;
        if ((r = pool_reserve(upload->pool, RESERVE_STEP, err)) < 0)
            return r;
    }

    r = frame_write(upload, frame);
    for (int retry = 0; r == -ENOSPC && retry < NO_SPACE_RETRIES; retry++) {
        if ((r = pool_recover(upload->pool, RESERVE_STEP, err)) < 0)
            return r;
        log_warning("the pool has room but refused a write; trying again");
        r = frame_write(upload, frame);
    }
    return r < 0 ? error_add(err, r, "cannot write '%s' in the sandbox", upload->path ?: "") : 0;
}

int upload_serve(ServiceCall *call, Error *err) {
    Wire *wire = &call->connection->wire;
    SCOPED(upload_release)
    Upload upload = {.pool = call->volume->pool, .project_fd = -1, .folder_fd = -1, .file_fd = -1};

    int r = volume_open_project(call->volume, &upload.project_fd, err);
    if (r < 0)
        return r;
    (void) reply_send(wire, NULL, NULL);
    for (Frame frame = {0}; frame.type != FRAME_END;) {
        if (wire_receive(wire, &frame, err) < 0)
            return err->code;
        if (r >= 0)
            r = frame_apply(&upload, &frame, err);
    }
    return r;
}
