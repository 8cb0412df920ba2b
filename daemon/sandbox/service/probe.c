#include "sandbox/service/probe.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/isolation/seccomp.h"
#include "sandbox/service/isolation/tree.h"
#include "sandbox/service/live/criu.h"
#include "sandbox/service/settings.h"
#include "sandbox/service/storage/layout.h"
#include "sandbox/service/storage/pool.h"

#define NEEDS_ROOT "run darn-sandboxd as root, and join the group darn"
#define CGROUP_REMEDY                                                                                                  \
    "give darn a cgroup of its own: run darn-sandboxd as a service, or use 'systemd-run --user --scope -p "            \
    "Delegate=yes darn ...'"

typedef struct Trials {
    const Error *users, *mounts;
    const char *criu;
    Error scratch; /* Why there is no place for trials, if there is none. */
    Error loop;    /* Why there is no trial pool. */
    Host host;
    Image image;
    Cgroups *cgroups;
    int btrfs_fd; /* The state directory if it is on btrfs, else the trial pool. */
} Trials;

static int failure_repeat(const Error *cause, Error *err) {
    return cause->code < 0 ? error_set(err, cause->code, "%s", cause->message) : 0;
}

static int users_try(Trials *trials, const char *name, Error *err) {
    SCOPED(fd_release) int fd = -1;
    (void) name;
    if (trials->users->code < 0 || trials->mounts->code < 0)
        return failure_repeat(trials->users, err);
    /* A rootless service needs a second one, inside its own. */
    return idmap_open("0 0 1", "0 0 1", &fd, err);
}

static int mounts_try(Trials *trials, const char *name, Error *err) {
    (void) name;
    return trials->users->code < 0 ? error_set(err, -EPERM, "needs user namespaces")
                                   : failure_repeat(trials->mounts, err);
}

static int idmap_try(Trials *trials, const char *name, Error *err) {
    (void) name;
    SCOPED(fd_release) int fd = open("/usr", O_PATH | O_CLOEXEC), tree_fd = tree_clone(fd, trials->host.idmap_fd);
    return tree_fd < 0 ? error_add(err, tree_fd, "cannot shift the owners of /usr") : 0;
}

static int overlay_try(Trials *trials, const char *name, Error *err) {
    (void) trials;
    int r = mkdir(name, 0755) < 0 || mkdir("upper", 0755) < 0 ? -errno : tree_overlay_as(0, 0, "upper", name);
    return r < 0 ? error_add(err, r, "cannot mount an overlay") : 0;
}

static int loop_try(Trials *trials, const char *name, Error *err) {
    if (mkdir(name, 0700) < 0)
        return error_add(err, -errno, "cannot create a folder");
    if (access("/dev/loop-control", W_OK) < 0)
        (void) error_add(&trials->loop, -errno, "cannot use /dev/loop-control");
    else if (image_mount(&trials->image, name, &trials->loop) >= 0 && trials->btrfs_fd < 0)
        trials->btrfs_fd = open(name, O_RDONLY | O_CLOEXEC);
    return trials->image.loop_fd >= 0 ? 0 : failure_repeat(&trials->loop, err);
}

static int btrfs_try(Trials *trials, const char *name, Error *err) {
    if (trials->btrfs_fd < 0)
        return failure_repeat(&trials->loop, err);
    if (trials->loop.code < 0)
        return 0; /* The state directory is on btrfs itself, and is not ours to write in. */
    SCOPED(fd_release) int fd = open("loop-devices", O_RDONLY | O_CLOEXEC);
    int r = backend_btrfs.create(fd, name, err);
    return r < 0 ? r : backend_btrfs.copy(fd, name, "fork", false, 0, err);
}

static int quotas_try(Trials *trials, const char *name, Error *err) {
    struct stat pool, trial;
    Quotas quotas;
    (void) name;
    if (fstat(trials->btrfs_fd, &pool) < 0)
        return error_set(err, -ENOTSUP, "needs btrfs");
    quotas_open(&quotas, trials->btrfs_fd, stat("loop-devices", &trial) == 0 && trial.st_dev == pool.st_dev);
    fd_release(&quotas.groups_fd);
    return quotas.unenforced ? error_set(err, -ENOTSUP, "%s", quotas.unenforced) : 0;
}

static int cgroup_try(Trials *trials, const char *name, Error *err) {
    const char *why = cgroups_unenforced(trials->cgroups, text_after(name, "cgroup-"));
    if (why)
        return error_set(err, -ENOTSUP, "%s", why);

    SCOPED(cgroup_release) Cgroup *cgroup = NULL;
    pid_t pid = 0;
    int r = cgroup_create(trials->cgroups, &(CgroupLimits){.memory = GIB, .cpus = 500, .pids = 64}, &cgroup, err);
    if (r < 0 || (r = cgroup_spawn(cgroup, &(Process){.argv = (const char *[]){"true", NULL}}, (int[]){-1, -1, -1},
                                   &pid, err)) < 0)
        return r;
    return process_wait(pid) == 0 ? 0 : error_set(err, -EIO, "a process failed in a limited group");
}

static int seccomp_try(Trials *trials, const char *name, Error *err) {
    int ends[2];
    (void) trials, (void) name;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_add(err, -errno, "cannot create a socket");
    int r = syscall_filter_send(ends[0]);
    pid_t pid = r < 0 ? -1 : fork();
    if (pid == 0)
        _exit(syscall_filter_receive(ends[1]) < 0 ? errno : 0);
    if (r >= 0)
        r = pid < 0 ? -errno : -process_wait(pid);
    fd_release(&ends[0]);
    fd_release(&ends[1]);
    return r < 0 ? error_add(err, r, "cannot load a system call filter") : 0;
}

static int plan_prepare(Trials *trials, const char *name, MountPlan *ret_plan, Error *err) {
    SCOPED(memory_release) char *volume = xformat(POOL_VOLUMES "/%s", name);
    *ret_plan = (MountPlan){.host = &trials->host, .volume_id = name, .root = "/srv/probe", .criu = trials->criu};
    int r = directory_create(AT_FDCWD, volume, 0755, err);
    if (r < 0 || (r = mounts_install_init(err)) < 0)
        return r;
    SCOPED(fd_release) int fd = open(volume, O_RDONLY | O_CLOEXEC);
    return layout_create(fd, err);
}

static int runtime_try(Trials *trials, const char *name, Error *err) {
    const Runtime *runtime = NULL;
    SCOPED(container_release) Container *container = NULL;
    MountPlan plan;
    int r = runtime_find(name, &runtime, err);
    if (r < 0 || (r = plan_prepare(trials, name, &plan, err)) < 0)
        return r;
    return container_start(runtime, &plan, &container, err);
}

static int images_keep(void *ret_images, Volume *images, Error *err) {
    (void) err;
    *(Volume **) ret_images = volume_ref(images);
    return 0;
}

static int criu_try(Trials *trials, const char *name, Error *err) {
    Pool pool = POOL_CLOSED;
    MountPlan plan;
    int r = criu_check(trials->criu, &runtimes[0], err);
    if (r < 0 || (r = plan_prepare(trials, name, &plan, err)) < 0)
        return r;

    SCOPED(fd_release) int volumes_fd = open(POOL_VOLUMES, O_RDONLY | O_CLOEXEC);
    SCOPED(volume_release) Volume *images = NULL;
    SCOPED(container_release) Container *container = NULL;
    Dump dump = {.criu = trials->criu, .pool = &pool, .on_dumped = images_keep, .userdata = &images};
    pool.backend = &backend_copy;
    pool.volumes_fd = volumes_fd;
    pool.floor_bytes = 0;
    if ((r = container_start(&runtimes[0], &plan, &container, err)) < 0 ||
        (r = container_dump(container, &dump, err)) < 0)
        return r;
    container_release(&container);
    plan.images_id = images->id;
    return container_start(&runtimes[0], &plan, &container, err);
}

/* In the order of their dependence. */
static const struct {
    const char *name;
    int (*try)(Trials *trials, const char *name, Error *err);
    enum { NEED_NOTHING, NEED_SCRATCH, NEED_ROOT } need;
    bool required;
    const char *use, *remedy;
} checks[] = {
    {"user-namespaces", users_try, NEED_NOTHING, true, "sandboxes have users of their own", USER_NAMESPACE_REMEDY},
    {"mount-namespaces", mounts_try, NEED_NOTHING, true, "sandboxes have mounts and processes of their own",
     "allow user namespaces first; in a container, leave /proc unmasked and allow mounts "
     "(Docker: --security-opt systempaths=unconfined --security-opt apparmor=unconfined)"},
    {"overlay", overlay_try, NEED_SCRATCH, true, "system directories and exposed folders are layered",
     "use Linux 5.19 or later, and run 'modprobe overlay'"},
    {"idmapped-mounts", idmap_try, NEED_ROOT, false, "sandboxes can install system packages",
     "keep /usr on ext4, XFS or btrfs, or configure a 'rootfs' that is"},
    {"loop-devices", loop_try, NEED_ROOT, false, "the pool can be an image",
     "install btrfs-progs and run 'modprobe loop', or keep the state directory on btrfs"},
    {"btrfs", btrfs_try, NEED_ROOT, false, "forks are snapshots",
     "install btrfs-progs and run 'modprobe btrfs'; without it forks are copies"},
    {"simple-quotas", quotas_try, NEED_ROOT, false, "disk limits hold", "use btrfs on Linux 6.7 or later"},
    {"cgroup-memory", cgroup_try, NEED_NOTHING, false, "memory limits hold", CGROUP_REMEDY},
    {"cgroup-cpus", cgroup_try, NEED_NOTHING, false, "CPU limits hold", CGROUP_REMEDY},
    {"cgroup-pids", cgroup_try, NEED_NOTHING, false, "process limits hold", CGROUP_REMEDY},
    {"seccomp", seccomp_try, NEED_NOTHING, true, "system calls are filtered",
     "use a kernel with CONFIG_SECCOMP_FILTER"},
    {"crun", runtime_try, NEED_SCRATCH, true, "a sandbox starts",
     "install the package crun, and mend the required checks above"},
    {"runsc", runtime_try, NEED_ROOT, false, "a sandbox starts under gVisor", "install the package runsc"},
    {"criu", criu_try, NEED_ROOT, false, "a sandbox is dumped and restored, so live forks and hibernation work",
     "install CRIU 4 (the package criu of Debian 13; on Linux 7.1 and later, 4.2.1) and iproute2, or name the program "
     "as 'criu' in " SETTINGS_FILE},
};

static void trials_open(Trials *trials, const char *state) {
    struct statfs system;
    if (statfs(state, &system) == 0 && (uint32_t) system.f_type == BTRFS_SUPER_MAGIC)
        trials->btrfs_fd = open(state, O_RDONLY | O_CLOEXEC);
    trials->cgroups = cgroups_open();

    /* With the floor below, the trial pool is of the smallest size. */
    if (trials->users->code < 0 || trials->mounts->code < 0)
        (void) error_set(&trials->scratch, -EPERM, "needs user and mount namespaces");
    else if (mount("tmpfs", STAGE, "tmpfs", MOUNT_SAFE, "size=600m,mode=755") < 0 || chdir(STAGE) < 0)
        (void) error_add(&trials->scratch, -errno, "cannot mount a tmpfs");
    else
        (void) host_open(&trials->host, ".", &trials->scratch);
    trials->image.floor_bytes = 340 * MIB;
}

json_t *probe_run(const char *state, const char *criu, const Error *users, const Error *mounts) {
    Trials trials = {.users = users,
                     .mounts = mounts,
                     .criu = criu,
                     .host.idmap_fd = -1,
                     .image = {.file_fd = -1, .loop_fd = -1},
                     .btrfs_fd = -1};
    bool rootless = rootless_active() || users->code < 0;
    json_t *results = json_array();

    trials_open(&trials, state);
    for (size_t i = 0; i < COUNT_OF(checks); i++) {
        Error err = {0};
        bool lacks_root = checks[i].need == NEED_ROOT && rootless;
        int r = lacks_root ? error_set(&err, -EPERM, "needs root")
                : checks[i].need != NEED_NOTHING && trials.scratch.code < 0
                    ? failure_repeat(&trials.scratch, &err)
                    : checks[i].try(&trials, checks[i].name, &err);
        json_array_append_new(results, json_pack("{ss sb sb so ss}", "name", checks[i].name, "ok", r >= 0, "required",
                                                 checks[i].required, "detail",
                                                 json_text(r >= 0 ? checks[i].use : err.message), "remedy",
                                                 r >= 0       ? ""
                                                 : lacks_root ? NEEDS_ROOT
                                                              : checks[i].remedy));
    }

    fd_release(&trials.btrfs_fd);
    image_unmount(&trials.image, "loop-devices", true);
    cgroups_close(trials.cgroups);
    host_release(&trials.host);
    return results;
}
