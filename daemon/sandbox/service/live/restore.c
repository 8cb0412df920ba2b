/* CRIU builds the mount namespace again, from inside the sandbox's new user namespace. There the kernel refuses to bind
 * a mount without those below it, so each mount of the assembled tree is offered alone, in a folder beside the tree. */
#include "sandbox/service/live/restore.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/isolation/tree.h"
#include "sandbox/service/live/criu.h"
#include "sandbox/service/storage/pool.h"

#define OFFERED STAGE "/offered"

/* What the runtime binds from the host. */
static const char *const devices[] = {"/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/random", "/dev/urandom"};

static int mount_offer(int fd, const char *place) {
    struct stat status;
    SCOPED(fd_release) int tree_fd = open_tree(fd, "", AT_EMPTY_PATH | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    if (tree_fd < 0 || fstat(fd, &status) < 0 ||
        (S_ISDIR(status.st_mode) ? mkdir(place, 0755) : mknod(place, S_IFREG | 0644, 0)) < 0)
        return -errno;
    return move_mount(tree_fd, "", AT_FDCWD, place, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : 0;
}

/* The sandbox may have had a hand in the path, so it can lead only to a mount that a new start would give it too. */
static int point_offer(int root_fd, const char *point, size_t index, Strings *options, Error *err) {
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (text_equal(point, devices[i])) {
            strings_adopt(options, xformat("--external=mnt[" CRIU_MOUNT_KEY "]:%s", index, devices[i]));
            return 0;
        }

    struct statx status;
    SCOPED(memory_release) char *place = xformat(OFFERED "/%zu", index);
    SCOPED(fd_release) int fd = open_beneath(root_fd, point + 1, O_PATH, 0);
    if (fd < 0 || statx(fd, "", AT_EMPTY_PATH, 0, &status) < 0 || !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return error_set(err, -ENOTSUP, "the processes had a mount at '%s', which was moved or is gone from the host",
                         point);
    int r = mount_offer(fd, place);
    strings_adopt(options, xformat("--external=mnt[" CRIU_MOUNT_KEY "]:%s", index, place));
    return r < 0 ? error_add(err, r, "cannot copy the mount at '%s'", point) : 0;
}

static int mounts_offer(const char *images_id, Strings *options, Error *err) {
    SCOPED(memory_release) char *path = xformat(POOL_VOLUMES "/%s/" CRIU_MOUNTS_FILE, images_id);
    SCOPED(buffer_release) Buffer list = {0};
    SCOPED(strings_release) Strings points = {0};
    SCOPED(fd_release) int root_fd = open(STAGE_ROOT, O_PATH | O_CLOEXEC);
    int r = root_fd < 0 || mkdir(OFFERED, 0755) < 0 ? -errno : mount_offer(root_fd, OFFERED "/root");
    if (r < 0)
        return error_add(err, r, "cannot copy the root's mount");
    strings_add(options, "--root=" OFFERED "/root");

    r = file_read(AT_FDCWD, path, MIB, &list, err);
    strings_split(&points, buffer_text(&list), list.size, '\0');
    for (size_t i = 0; r >= 0 && i < points.count; i++)
        r = point_offer(root_fd, points.items[i], i, options, err);
    return r;
}

int restore_start(const MountPlan *plan, pid_t *ret_pid, Error *err) {
    SCOPED(strings_release) Strings options = {0};
    strings_add(&options, "--restore-detached");
    strings_add(&options, "--work-dir=" STAGE);
    strings_add(&options, "--pidfile=" RUNTIME_PID_FILE);

    int r = mounts_offer(plan->images_id, &options, err);
    if (r >= 0)
        r = criu_run(&(CriuRun){plan->criu, "restore", plan->images_id, &options, .cgroup = plan->cgroup}, err);
    return r < 0 ? r : runtime_pid_read(ret_pid, err);
}
