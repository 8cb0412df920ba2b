#include "sandbox/service/isolation/tree.h"

#include <limits.h>
#include <linux/openat2.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "sandbox/service/isolation/rootless.h"

#define OPEN_ATTEMPTS 100

int tree_open(int root_fd, const char *path, int flags) {
    struct open_how how = {.flags = (uint64_t) (O_PATH | O_CLOEXEC | flags), .resolve = RESOLVE_IN_ROOT};
    long fd = -1;
    /* The kernel gives up on ".." whenever anything on the host is renamed or mounted meanwhile. */
    for (int i = 0; i < OPEN_ATTEMPTS && (fd = syscall(SYS_openat2, root_fd, path, &how, sizeof how)) < 0; i++)
        if (errno != EAGAIN)
            break;
    return fd < 0 ? -errno : (int) fd;
}

int tree_clone(int fd, int idmap_fd) {
    unsigned scope = AT_EMPTY_PATH | (rootless_active() ? AT_RECURSIVE : 0);
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV,
                                    .propagation = MS_PRIVATE};
    if (idmap_fd >= 0) {
        attributes.attr_set |= MOUNT_ATTR_IDMAP;
        attributes.userns_fd = (uint64_t) idmap_fd;
    }
    SCOPED(fd_release) int tree_fd = open_tree(fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | scope);
    if (tree_fd < 0 || mount_setattr(tree_fd, "", scope, &attributes, sizeof attributes) < 0)
        return -errno;
    return fd_move(&tree_fd);
}

int tree_attach(int tree_fd, int target_fd) {
    return move_mount(tree_fd, "", target_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0 ? -errno : 0;
}

int tree_attach_new(int tree_fd, const char *path) {
    return mkdir(path, 0755) < 0 || move_mount(tree_fd, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

int tree_bind_new(int fd, int dir_fd, const char *name) {
    struct stat status;
    SCOPED(fd_release) int tree_fd = tree_clone(fd, -1);
    if (tree_fd < 0)
        return tree_fd;
    if (fstat(fd, &status) < 0 ||
        (S_ISDIR(status.st_mode) ? mkdirat(dir_fd, name, 0755) : mknodat(dir_fd, name, S_IFREG | 0644, 0)) < 0)
        return -errno;
    return move_mount(tree_fd, "", dir_fd, name, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

int tree_overlay_as(uid_t uid, gid_t gid, const char *upper, const char *lower) {
    SCOPED(memory_release) char *options = xformat("lowerdir=%s:%s", upper, lower);
    int r = -EPERM;

    /* These ids belong to the thread alone. The service has no supplementary groups. */
    setfsgid(gid);
    setfsuid(uid);
    if ((uid_t) setfsuid((uid_t) -1) == uid && (gid_t) setfsgid((gid_t) -1) == gid)
        r = mount("overlay", lower, "overlay", MOUNT_SAFE | MS_RDONLY, options) < 0 ? -errno : 0;
    setfsuid(0);
    setfsgid(0);
    return r;
}

static int entry_merge(int mask_fd, int source_fd, const char *name) {
    struct stat ours, theirs;
    SCOPED(fd_release) int fd = openat(source_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &theirs) < 0)
        return 0; /* Gone, or closed to us. */

    if (fstatat(mask_fd, name, &ours, AT_SYMLINK_NOFOLLOW) == 0) {
        if (S_ISCHR(ours.st_mode))
            return unlinkat(mask_fd, name, 0) < 0 ? -errno : 0;
        if (!S_ISDIR(ours.st_mode) || !S_ISDIR(theirs.st_mode))
            return 0;
        SCOPED(fd_release) int inner_fd = openat(mask_fd, name, O_PATH | O_CLOEXEC);
        return inner_fd < 0 ? -errno : tree_merge(inner_fd, fd);
    }
    if (S_ISLNK(theirs.st_mode)) {
        char link[PATH_MAX] = "";
        return readlinkat(fd, "", link, sizeof link - 1) < 0 || symlinkat(link, mask_fd, name) < 0 ? -errno : 0;
    }
    return S_ISDIR(theirs.st_mode) || S_ISREG(theirs.st_mode) ? tree_bind_new(fd, mask_fd, name) : 0;
}

int tree_merge(int mask_fd, int source_fd) {
    SCOPED(strings_release) Strings names = {0};
    struct stat status;
    if (fstat(mask_fd, &status) == 0 && (status.st_mode & S_ISVTX))
        return 0;
    int r = directory_list(source_fd, ".", &names, IGNORE_ERROR("the errno is enough"));
    if (r < 0)
        return r == -EACCES ? 0 : r;
    FOR_EACH_STRING (name, &names)
        if ((r = entry_merge(mask_fd, source_fd, name)) < 0)
            return r;
    return 0;
}
