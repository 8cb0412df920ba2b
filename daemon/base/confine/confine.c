#include "base/confine/confine.h"

#include <linux/capability.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"

static bool is_shown(const Cover *cover) {
    return cover->kind >= COVER_SHOW;
}

/* Keeps them in the order of mounting: a folder before what is in it, and at one path hiding before showing. */
static void cover_insert(Confinement *confinement, Cover cover) {
    Cover *at = ARRAY_PUSH(confinement->covers, confinement->count);

    for (; at > confinement->covers; at--) {
        int order = strcmp(at[-1].path, cover.path);
        if (order < 0 || (order == 0 && at[-1].kind <= cover.kind))
            break;
        *at = at[-1];
    }
    *at = cover;
}

void confinement_add(Confinement *confinement, CoverKind kind, const char *path) {
    char *real = text_empty(path) ? NULL : realpath(path, NULL);

    /* What cannot be resolved now may still be reached by a command that owns a folder on the way. */
    if (!real && !text_empty(path) && errno == EACCES && kind < COVER_SHOW)
        real = path_absolute(path);
    if (real)
        cover_insert(confinement, (Cover){kind, real, xstrdup(real)});
}

void confinement_place(Confinement *confinement, const char *source, const char *path) {
    cover_insert(confinement, (Cover){COVER_SHOW_READ_ONLY, xstrdup(path), xstrdup(source)});
}

void confinement_release(Confinement *confinement) {
    for (size_t i = 0; i < confinement->count; i++) {
        free(confinement->covers[i].path);
        free(confinement->covers[i].source);
    }
    free(confinement->covers);
    *confinement = (Confinement){0};
}

int confine_unshare(Error *err) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0)
        return 0;
    return error_set(err, -EPERM, "cannot create a user and a mount namespace: %s",
                     errno == ENOSPC ? "user.max_user_namespaces is used up" : strerror(errno));
}

static int proc_write(pid_t pid, const char *name, const char *text, Error *err) {
    SCOPED(memory_release) char *path = xformat("/proc/%d/%s", pid, name);

    int r = file_write_text(AT_FDCWD, path, 0, 0, text);
    return r < 0 ? error_add(err, r, "cannot write '%s'", path) : 0;
}

/* Root keeps every id that it has, so that it can still work on other users' files. */
static int map_write(pid_t child, const char *name, unsigned own_id, Error *err) {
    SCOPED(memory_release) char *path = xformat("/proc/self/%s", name);
    SCOPED(buffer_release) Buffer ours = {0}, map = {0};
    SCOPED(strings_release) Strings numbers = {0};

    if (geteuid() != 0)
        buffer_printf(&map, "%u %u 1\n", own_id, own_id);
    else if (file_read(AT_FDCWD, path, 64 * KIB, &ours, err) < 0)
        return err->code;
    for (char *end = ours.data; end && (end = strchr(end, '\n'));)
        *end = ' ';
    strings_split(&numbers, ours.data, ours.size, ' ');
    for (size_t i = 0; i + 2 < numbers.count; i += 3)
        buffer_printf(&map, "%s %s %s\n", numbers.items[i], numbers.items[i], numbers.items[i + 2]);
    return proc_write(child, name, buffer_text(&map), err);
}

int confine_map_ids(pid_t child, Error *err) {
    int r = geteuid() == 0 ? 0 : proc_write(child, "setgroups", "deny", err);
    if (r >= 0)
        r = map_write(child, "uid_map", geteuid(), err);
    return r < 0 ? r : map_write(child, "gid_map", getegid(), err);
}

/* A copy of the mounts at 'source' that is attached nowhere yet, or a negative errno. */
static int tree_clone(const char *source, uint64_t attributes) {
    SCOPED(fd_release) int fd = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    struct mount_attr change = {.attr_set = attributes};

    return fd < 0 || mount_setattr(fd, "", AT_EMPTY_PATH, &change, sizeof change) < 0 ? -errno : fd_move(&fd);
}

static int tree_attach(int fd, const char *path) {
    return move_mount(fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

/* A folder's cover stays writable for the mount points below it, and is returned in *ret_folder_fd. */
static int cover_hide(const Cover *cover, const char *tag, int *ret_folder_fd) {
    struct stat status;

    if (stat(cover->path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : -errno;
    if (S_ISCHR(status.st_mode) || (S_ISDIR(status.st_mode) && !tag))
        return 0;
    if (S_ISDIR(status.st_mode)) {
        if (mount(tag, cover->path, "tmpfs", MS_NOSUID | MS_NODEV, "mode=755") < 0)
            return -errno;
        *ret_folder_fd = open(cover->path, O_PATH | O_CLOEXEC);
        return *ret_folder_fd < 0 ? -errno : 0;
    }
    SCOPED(fd_release)
    int fd = tree_clone("/dev/null", MOUNT_ATTR_RDONLY | (cover->kind == COVER_HIDE ? MOUNT_ATTR_NODEV : 0));
    return fd < 0 ? fd : tree_attach(fd, cover->path);
}

static int cover_show(const Cover *cover, int source_fd, Error *err) {
    SCOPED(memory_release) char *parent = path_parent(cover->path);
    struct stat source, present;

    if (fstat(source_fd, &source) < 0)
        return -errno;
    if (stat(cover->path, &present) == 0) {
        /* A mount where nothing was hidden would only stop renames across it. */
        bool same = present.st_dev == source.st_dev && present.st_ino == source.st_ino;
        return same ? 0 : tree_attach(source_fd, cover->path);
    }
    int r = directory_create(AT_FDCWD, parent, 0755, err);
    if (r >= 0 && (S_ISDIR(source.st_mode) ? mkdir(cover->path, 0755) : mknod(cover->path, S_IFREG, 0)) < 0)
        r = -errno;
    return r < 0 ? r : tree_attach(source_fd, cover->path);
}

/* 'fds' has a place for each cover: for its source, or for the folder that it became. */
static int covers_mount(const Confinement *confinement, const char *tag, int *fds, Error *err) {
    for (size_t i = 0; i < confinement->count; i++) {
        const Cover *cover = &confinement->covers[i];
        if (is_shown(cover))
            fds[i] = tree_clone(cover->source, cover->kind == COVER_SHOW ? 0 : MOUNT_ATTR_RDONLY);
        if (is_shown(cover) && fds[i] < 0)
            return error_add(err, fds[i], "cannot show '%s'", cover->source);
    }
    for (size_t i = 0; i < confinement->count; i++) {
        const Cover *cover = &confinement->covers[i];
        int r = is_shown(cover) ? cover_show(cover, fds[i], err) : cover_hide(cover, tag, &fds[i]);
        if (r < 0)
            return error_add(err, r, "cannot %s '%s'", is_shown(cover) ? "show" : "hide", cover->source);
    }
    for (size_t i = 0; i < confinement->count; i++) {
        struct mount_attr change = {.attr_set = MOUNT_ATTR_RDONLY};
        if (!is_shown(&confinement->covers[i]) && fds[i] >= 0 &&
            mount_setattr(fds[i], "", AT_EMPTY_PATH, &change, sizeof change) < 0)
            return error_add(err, -errno, "cannot hide '%s'", confinement->covers[i].path);
    }
    return 0;
}

int confine_cover(const Confinement *confinement, const char *tag, Error *err) {
    SCOPED(memory_release) int *fds = xalloc((confinement->count + 1) * sizeof *fds);

    for (size_t i = 0; i < confinement->count; i++)
        fds[i] = -1;
    int r = covers_mount(confinement, tag, fds, err);
    for (size_t i = 0; i < confinement->count; i++)
        fd_release(&fds[i]);
    /* Nothing that is started from here can unmount. In a namespace of its own, the kernel locks the covers. */
    if (r >= 0 && prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN) < 0)
        return error_add(err, -errno, "cannot give up the right to mount");
    return r;
}

int confine_renew(const Confinement *confinement, int user_ns_fd, int mount_ns_fd, Error *err) {
    if (setns(user_ns_fd, CLONE_NEWUSER) < 0 || setns(mount_ns_fd, CLONE_NEWNS) < 0)
        return error_add(err, -errno, "cannot enter the namespaces");

    for (size_t i = 0; i < confinement->count; i++) {
        const Cover *cover = &confinement->covers[i];
        size_t last = i;
        while (last + 1 < confinement->count && text_equal(confinement->covers[last + 1].path, cover->path))
            last++;
        int r = is_shown(&confinement->covers[last]) ? 0 : cover_hide(cover, NULL, NULL);
        if (r < 0)
            return error_add(err, r, "cannot hide '%s'", cover->path);
    }
    return 0;
}
