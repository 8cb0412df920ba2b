/* The root is a read-only tmpfs. On it go the volume's own folders, an overlay for each system directory, and last
 * the project. Earlier commands may have left links anywhere below, so every target is reached by descriptor.
 *
 * A system directory is stacked in three steps. The host's is cloned with shifted owners, so that the sandbox's root
 * can install packages; that alone would let it read the host's secrets. So the clone is seen through a read-only
 * overlay mounted as "nobody": overlayfs checks each access again as its mounter. The writable layer goes on top. */
#include "sandbox/service/mounts.h"

#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/mount.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/layout.h"
#include "sandbox/service/mask.h"
#include "sandbox/service/pool.h"

#define NOBODY 65534
#define STAGE_MASK STAGE "/mask"
#define SAFE (MS_NOSUID | MS_NODEV)

__asm__(".pushsection .rodata\n"
        "init_start: .incbin \"" INIT_PROGRAM "\"\n"
        "init_end:\n"
        ".popsection");
extern const char init_start[] __attribute__((visibility("hidden"))), init_end[] __attribute__((visibility("hidden")));

static const char *const own_folders[] = {"home", "root", "tmp", "var"};
static const char *const empty_folders[] = {"proc", "sys", "mnt", "media", "srv"};

/* Most of /var is the host's data, so only the parts that belong to installed software appear. */
static const char *const system_folders[] = {
    "usr",         "etc",          "opt",         "bin",           "sbin",
    "lib",         "lib32",        "lib64",       "libx32",        "var/lib/dpkg",
    "var/lib/apt", "var/lib/gems", "var/lib/ghc", "var/lib/texmf", "var/cache/debconf"};

static int map_write(pid_t pid, const char *file) {
    SCOPED(memory_release)
    char *path = xformat("/proc/%d/%s", pid, file), *map = xformat("0 %u %u", ID_SHIFT, ID_COUNT);
    SCOPED(fd_release) int fd = open(path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, map, strlen(map));
}

static int idle(void *unused) {
    (void) unused;
    return pause();
}

/* The kernel takes an id mapping only in the form of a user namespace, and makes one only for a process. */
static int idmap_open(int *ret_fd, Error *err) {
    static _Alignas(16) char stack[65536];
    pid_t pid = clone(idle, stack + sizeof stack, CLONE_NEWUSER | SIGCHLD, NULL);
    if (pid < 0)
        return error_add(err, -errno, "cannot create a user namespace (see the sysctl user.max_user_namespaces)");

    SCOPED(memory_release) char *path = xformat("/proc/%d/ns/user", pid);
    int r = map_write(pid, "uid_map");
    if (r >= 0)
        r = map_write(pid, "gid_map");
    if (r >= 0 && (*ret_fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        r = -errno;
    (void) kill(pid, SIGKILL);
    (void) process_wait(pid);
    return r < 0 ? error_add(err, r, "cannot map the sandboxes' user ids") : 0;
}

int host_open(Host *host, const char *state, Error *err) {
    host->state = realpath(state, NULL);
    if (!host->state)
        return error_add(err, -errno, "cannot resolve '%s'", state);

    SCOPED(fd_release) int fd = open(POOL_INIT, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
    int r = fd < 0 ? -errno : fd_write_all(fd, init_start, (size_t) ((uintptr_t) init_end - (uintptr_t) init_start));
    if (r < 0)
        return error_add(err, r, "cannot write to the sandbox pool");
    fd_release(&fd);
    return idmap_open(&host->idmap_fd, err);
}

void host_release(Host *host) {
    fd_release(&host->idmap_fd);
    free(MOVE(host->state));
}

/* These helpers return 0 or a negative errno. */
static int tree_attach(int tree_fd, int target_fd) {
    return move_mount(tree_fd, "", target_fd, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0 ? -errno : 0;
}

static int folder_bind(int volume_fd, const char *source, int base_fd, const char *target) {
    SCOPED(fd_release) int target_fd = folder_force(base_fd, target, 0755, HOST_ROOT_ID);
    if (target_fd < 0)
        return target_fd;
    SCOPED(fd_release) int tree_fd = open_tree(volume_fd, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return tree_fd < 0 ? -errno : tree_attach(tree_fd, target_fd);
}

static int tmpfs_mount(const char *path, mode_t mode) {
    SCOPED(memory_release) char *options = xformat("mode=%o,uid=%u,gid=%u", mode, HOST_ROOT_ID, HOST_ROOT_ID);
    return mkdir(path, 0755) < 0 || mount("tmpfs", path, "tmpfs", SAFE, options) < 0 ? -errno : 0;
}

/* Leaves at 'view' the host's folder as an ordinary user sees it, under the mask. */
static int view_mount(const Host *host, const char *path, const char *view) {
    SCOPED(fd_release) int tree_fd = open_tree(AT_FDCWD, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    struct mount_attr shifted = {.attr_set = MOUNT_ATTR_RDONLY | MOUNT_ATTR_IDMAP,
                                 .userns_fd = (uint64_t) host->idmap_fd};
    if (tree_fd < 0 || mount_setattr(tree_fd, "", AT_EMPTY_PATH, &shifted, sizeof shifted) < 0 ||
        mkdir(view, 0755) < 0 || move_mount(tree_fd, "", AT_FDCWD, view, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return -errno;

    /* These ids belong to the thread alone. The service has no supplementary groups. */
    SCOPED(memory_release) char *options = xformat("lowerdir=" STAGE_MASK "%s:%s", path, view);
    setfsgid(NOBODY);
    setfsuid(NOBODY);
    int r = -EPERM;
    if (setfsuid((uid_t) -1) == NOBODY && setfsgid((gid_t) -1) == NOBODY)
        r = mount("overlay", view, "overlay", SAFE | MS_RDONLY, options) < 0 ? -errno : 0;
    setfsuid(0);
    setfsgid(0);
    return r;
}

/* Where owners cannot be shifted, the host's files belong to nobody inside: as safe, but not even root writes them. */
static char *lower_layers(const Host *host, const char *path, const char *key) {
    static atomic_flag warned = ATOMIC_FLAG_INIT;
    SCOPED(memory_release) char *view = xformat(STAGE "/view-%s", key);

    int r = view_mount(host, path, view);
    if (r >= 0)
        return MOVE(view);
    if (!atomic_flag_test_and_set(&warned))
        log_warning("cannot make an idmapped view of '%s' (%s), so sandboxes cannot install system packages", path,
                    strerror(-r));
    return xformat(STAGE_MASK "%s:%s", path, path);
}

static int system_mount(const MountPlan *plan, int volume_fd, int root_fd, int mask_fd, const char *folder) {
    SCOPED(memory_release) char *path = xformat("/%s", folder), *key = xstrdup(folder);
    char link[PATH_MAX] = "";
    struct stat status;

    if (!strchr(folder, '/') && readlink(path, link, sizeof link - 1) > 0 && text_after(link + (*link == '/'), "usr/"))
        return symlinkat(link, root_fd, folder) < 0 ? -errno : 0;
    if (stat(path, &status) < 0 || !S_ISDIR(status.st_mode) || !(status.st_mode & S_IXOTH))
        return 0;
    if (fstatat(mask_fd, folder, &status, 0) < 0 ? errno == ENOTDIR : !S_ISDIR(status.st_mode))
        return 0; /* Hidden as a whole. */

    for (char *slash; (slash = strchr(key, '/'));)
        *slash = '-';
    SCOPED(memory_release) char *upper = xformat("upper/%s", key), *work = xformat("work/%s", key);
    const struct {
        int base_fd;
        const char *path;
    } needed[] = {{mask_fd, folder}, {volume_fd, upper}, {volume_fd, work}, {root_fd, folder}};
    SCOPED(fd_release) int target_fd = -1;
    for (size_t i = 0; i < COUNT_OF(needed); i++) {
        fd_release(&target_fd);
        if ((target_fd = folder_force(needed[i].base_fd, needed[i].path, 0755, HOST_ROOT_ID)) < 0)
            return target_fd;
    }

    /* Without "volatile", unmounting would sync the whole pool. */
    SCOPED(memory_release) char *lower = lower_layers(plan->host, path, key);
    SCOPED(memory_release) char *target = xformat("/proc/self/fd/%d", target_fd);
    SCOPED(memory_release)
    char *options = xformat("lowerdir=%s,upperdir=" POOL_VOLUMES "/%s/%s,workdir=" POOL_VOLUMES
                            "/%s/%s,volatile,index=off,metacopy=off",
                            lower, plan->volume_id, upper, plan->volume_id, work);
    return mount("overlay", target, "overlay", SAFE | MS_NOATIME, options) < 0 ? -errno : 0;
}

static int stage_create(void) {
    if (unshare(CLONE_NEWNS) < 0 || mount("tmpfs", STAGE, "tmpfs", SAFE, "mode=755") < 0 || mkdir(STAGE_MASK, 0755) < 0)
        return -errno;
    int r = tmpfs_mount(STAGE_ROOT, 0755);
    if (r < 0 || (r = tmpfs_mount(STAGE_ROOT "/dev", 0755)) < 0 ||
        (r = tmpfs_mount(STAGE_ROOT "/dev/shm", 01777)) < 0 || (r = tmpfs_mount(STAGE_ROOT "/run", 0755)) < 0)
        return r;
    if (mkdir(STAGE_ROOT "/run/lock", 0755) < 0 || chmod(STAGE_ROOT "/run/lock", 01777) < 0 ||
        mknod(STAGE_ROOT INIT_PATH, S_IFREG | 0755, 0) < 0 ||
        mount(POOL_INIT, STAGE_ROOT INIT_PATH, NULL, MS_BIND, NULL) < 0 ||
        mount(NULL, STAGE_ROOT INIT_PATH, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | SAFE, NULL) < 0)
        return -errno;
    return 0;
}

static int root_fill(const MountPlan *plan, int volume_fd, int root_fd, int mask_fd, Error *err) {
    for (size_t i = 0; i < COUNT_OF(empty_folders); i++)
        if (mkdirat(root_fd, empty_folders[i], 0755) < 0)
            return error_add(err, -errno, "cannot create /%s", empty_folders[i]);
    for (size_t i = 0; i < COUNT_OF(own_folders); i++) {
        SCOPED(memory_release) char *source = xformat("own/%s", own_folders[i]);
        int r = folder_bind(volume_fd, source, root_fd, own_folders[i]);
        if (r < 0)
            return error_add(err, r, "cannot mount /%s", own_folders[i]);
    }
    for (size_t i = 0; i < COUNT_OF(system_folders); i++) {
        int r = system_mount(plan, volume_fd, root_fd, mask_fd, system_folders[i]);
        if (r < 0)
            return error_add(err, r, "cannot mount an overlay on /%s", system_folders[i]);
    }

    int r = folder_bind(volume_fd, LAYOUT_PROJECT, root_fd, plan->root + 1);
    return r < 0 ? error_add(err, r, "cannot mount the project at '%s'", plan->root) : 0;
}

int mounts_assemble(const MountPlan *plan, Error *err) {
    int r = stage_create();
    if (r < 0)
        return error_add(err, r, "cannot prepare a mount namespace");

    const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    SCOPED(memory_release) char *volume = xformat(POOL_VOLUMES "/%s", plan->volume_id);
    SCOPED(fd_release) int volume_fd = -1, root_fd = -1, mask_fd = -1;
    if ((volume_fd = open(volume, flags)) < 0 || (root_fd = open(STAGE_ROOT, flags)) < 0 ||
        (mask_fd = open(STAGE_MASK, flags)) < 0)
        return error_add(err, -errno, "cannot open the sandbox's volume");

    /* A volatile overlay refuses a work folder that was used before. */
    r = tree_remove(volume_fd, "work", err);
    if (r >= 0)
        r = mask_create(mask_fd, (const char *[]){plan->host->state, plan->root, "/etc/darn", NULL}, err);
    return r < 0 ? r : root_fill(plan, volume_fd, root_fd, mask_fd, err);
}
