#include "sandbox/service/isolation/image_tree.h"

#include <limits.h>

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/service/isolation/tree.h"
#include "sandbox/service/storage/layout.h"

#define TOP_LIMIT 256

static int folders_force(int dir_fd, const char *const *names) {
    for (; *names; names++) {
        SCOPED(fd_release) int fd = folder_force(dir_fd, *names, 0755, HOST_ROOT_ID);
        if (fd < 0)
            return fd;
    }
    return 0;
}

/* Unlike tree_bind_new(), it keeps the mount's own attributes, and copies a link. */
static int entry_bind(int from_fd, const char *name, int to_fd) {
    SCOPED(fd_release) int fd = openat(from_fd, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    char link[PATH_MAX] = "";
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    if (S_ISLNK(status.st_mode))
        return readlinkat(fd, "", link, sizeof link - 1) < 0 || symlinkat(link, to_fd, name) < 0 ? -errno : 0;
    SCOPED(fd_release) int tree_fd = open_tree(fd, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH);
    if (tree_fd < 0 || (S_ISDIR(status.st_mode) ? mkdirat(to_fd, name, 0755) : mknodat(to_fd, name, S_IFREG, 0)) < 0)
        return -errno;
    return move_mount(tree_fd, "", to_fd, name, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

int image_spread(const char *image, int root_fd, Error *err) {
    SCOPED(fd_release) int image_fd = open(image, O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(strings_release) Strings names = {0};

    int r = image_fd < 0 ? -errno : folders_force(image_fd, (const char *[]){"home", "root", "var/lib", NULL});
    if (r < 0 || (r = folders_force(root_fd, (const char *[]){"proc", "sys", NULL})) < 0)
        return error_add(err, r, "cannot create the folders that it lacks");
    if ((r = directory_list(image_fd, ".", &names, err)) < 0)
        return r;
    if (names.count > TOP_LIMIT)
        return error_set(err, -E2BIG, "it has more than %d names at its top", TOP_LIMIT);
    FOR_EACH_STRING (name, &names)
        if (text_is_name(name) && !TEXT_IS_ANY(name, "dev", "proc", "run", "sys", "tmp") &&
            (r = entry_bind(image_fd, name, root_fd)) < 0)
            return error_add(err, r, "cannot mount /%s", name);
    return 0;
}

static int devices_fill(int dev_fd) {
    static const char *const devices[] = {"null", "zero", "full", "random", "urandom"};
    static const char *const links[][2] = {{"fd", "/proc/self/fd"},
                                           {"stdin", "/proc/self/fd/0"},
                                           {"stdout", "/proc/self/fd/1"},
                                           {"stderr", "/proc/self/fd/2"}};
    SCOPED(fd_release) int host_fd = open("/dev", O_PATH | O_CLOEXEC);
    SCOPED(fd_release) int shm_fd = folder_force(dev_fd, "shm", 01777, HOST_ROOT_ID);

    int r = shm_fd;
    for (size_t i = 0; r >= 0 && i < COUNT_OF(devices); i++)
        r = entry_bind(host_fd, devices[i], dev_fd);
    for (size_t i = 0; r >= 0 && i < COUNT_OF(links); i++)
        r = symlinkat(links[i][1], dev_fd, links[i][0]) < 0 ? -errno : 0;
    return r;
}

int image_furnish(const char *image, Error *err) {
    SCOPED(fd_release) int image_fd = open(image, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int r = image_fd < 0 ? -errno : folders_force(image_fd, (const char *[]){"proc", "sys", NULL});
    SCOPED(fd_release) int point_fd = r < 0 ? r : folder_force(image_fd, "dev", 0755, HOST_ROOT_ID);
    SCOPED(memory_release) char *point = xformat("/proc/self/fd/%d", point_fd);
    SCOPED(memory_release) char *options = xformat("mode=755,uid=%u,gid=%u", HOST_ROOT_ID, HOST_ROOT_ID);

    if (point_fd < 0 || mount("tmpfs", point, "tmpfs", MOUNT_SAFE, options) < 0)
        return error_add(err, point_fd < 0 ? point_fd : -errno, "cannot mount its /dev");
    SCOPED(fd_release) int dev_fd = open_beneath(image_fd, "dev", O_PATH | O_DIRECTORY, 0);
    r = dev_fd < 0 ? dev_fd : devices_fill(dev_fd);
    return r < 0 ? error_add(err, r, "cannot fill its /dev") : 0;
}
