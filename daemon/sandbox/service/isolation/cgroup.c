#include "sandbox/service/isolation/cgroup.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"

#define CPU_PERIOD_USEC 100000
#define LEAST_QUOTA_USEC 1000
#define OWN_PROCESSES 3 /* The runtime while it starts; then process 1 and a command's keeper. */
#define MOST_PIDS 4194304
#define FOLDER_PREFIX "darn-sandboxes."
#define ASIDE "darn-service"
#define BUSY_TIMEOUT_USEC (2 * USEC_PER_SEC)
#define REMEDY "run darn-sandboxd as a systemd service with Delegate=yes"

typedef enum Controller {
    CONTROLLER_MEMORY,
    CONTROLLER_CPU,
    CONTROLLER_PIDS,
    CONTROLLER_CPU_TIME,
    CONTROLLER_FREEZER, /* Always of version 2. */
    N_CONTROLLERS
} Controller;

typedef struct Hierarchy {
    char *path; /* The service's folder in it. */
    int fd;
    bool is_v2;
    bool only_freezes; /* Joining it is slow, so processes do that at their first pause. */
} Hierarchy;

struct Cgroups {
    Hierarchy hierarchies[N_CONTROLLERS];
    size_t count;
    const Hierarchy *of[N_CONTROLLERS]; /* NULL where 'why' says what is wrong. */
    char *why[N_CONTROLLERS];
    bool swap_escapes;
    atomic_uint next_number;
};

struct Cgroup {
    const Cgroups *cgroups;
    char name[16];
    CgroupLimits limits;
};

static const char *const names[N_CONTROLLERS] = {"memory", "cpu", "pids", "cpuacct", "freezer"};

/* Returns 0 or a negative errno. */
PRINTF_LIKE(3, 4) static int cgroup_file_write(int dir_fd, const char *file, const char *format, ...) {
    char text[64];
    FORMAT_ARGUMENTS_INTO(text, format);
    return file_write_text(dir_fd, file, 0, 0, text);
}

/* Removes a group and those below it, giving processes that are dying a moment to go. */
static int cgroup_folder_remove(int dir_fd, const char *name) {
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno != EBUSY)
        return faccessat(dir_fd, name, F_OK, 0) == 0 ? -EPERM : 0;

    SCOPED(fd_release) int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(strings_release) Strings children = {0};
    (void) directory_list(fd, ".", &children, IGNORE_ERROR("removing it fails then"));
    FOR_EACH_STRING (child, &children) {
        struct stat status;
        if (fstatat(fd, child, &status, 0) == 0 && S_ISDIR(status.st_mode) && cgroup_folder_remove(fd, child) < 0)
            return -EBUSY;
    }
    for (uint64_t deadline = monotonic_usec() + BUSY_TIMEOUT_USEC; unlinkat(dir_fd, name, AT_REMOVEDIR) < 0;
         usleep(500))
        if (errno != EBUSY || monotonic_usec() >= deadline)
            return errno == ENOENT ? 0 : -errno;
    return 0;
}

static bool list_has(const char *list, size_t size, const char *word) {
    SCOPED(strings_release) Strings words = {0};
    strings_split(&words, list, size, ',');
    return strings_contain(&words, word);
}

/* Where 'group' appears in the version 1 hierarchy of 'controller', or with NULL in version 2's. */
static char *group_locate(const char *controller, const char *group) {
    SCOPED(strings_release) Strings mounts = {0};
    (void) file_read_split(AT_FDCWD, "/proc/self/mountinfo", '\n', &mounts);

    FOR_EACH_STRING (mount, &mounts) {
        SCOPED(strings_release) Strings fields = {0};
        strings_split(&fields, mount, strlen(mount), ' ');
        if (fields.count < 10 || !text_equal(fields.items[fields.count - 3], controller ? "cgroup" : "cgroup2"))
            continue;
        const char *root = fields.items[3], *options = fields.items[fields.count - 1];
        const char *rest = text_equal(root, "/") ? group : text_after(group, root);
        if (rest && (!*rest || *rest == '/') && (!controller || list_has(options, strlen(options), controller)))
            return xformat("%s%s", fields.items[4], text_equal(rest, "/") ? "" : rest);
    }
    return NULL;
}

/* The folder of our own group, or NULL. The caller frees it. */
static char *own_group(const char *controller) {
    SCOPED(strings_release) Strings lines = {0};
    (void) file_read_split(AT_FDCWD, "/proc/self/cgroup", '\n', &lines);

    FOR_EACH_STRING (line, &lines) {
        const char *list = strchr(line, ':'), *group = list ? strchr(++list, ':') : NULL;
        if (group && (controller ? list_has(list, (size_t) (group - list), controller) : group == list))
            return strstr(group, "/..") ? NULL : group_locate(controller, group + 1);
    }
    return NULL;
}

static int folder_open(const char *path) {
    return path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
}

static bool aside_enter(void) {
    SCOPED(memory_release) char *own = own_group(NULL);
    SCOPED(fd_release) int fd = folder_open(own);
    SCOPED(strings_release) Strings processes = {0}, controllers = {0};
    (void) file_read_split(fd, "cgroup.procs", '\n', &processes);
    (void) file_read_split(fd, "cgroup.controllers", ' ', &controllers);

    if (processes.count != 1 || !(strings_contain(&controllers, "memory") || strings_contain(&controllers, "pids")) ||
        (mkdirat(fd, ASIDE, 0755) < 0 && errno != EEXIST))
        return false;
    if (cgroup_file_write(fd, ASIDE "/cgroup.procs", "0") >= 0)
        return true;
    (void) unlinkat(fd, ASIDE, AT_REMOVEDIR);
    return false;
}

void cgroups_step_aside(void) {
    SCOPED(memory_release) char *version_1 = own_group("memory");
    /* A unit that waits for our notice would not hear it from another cgroup. */
    bool awaited = strstr(getenv("NOTIFY_SOCKET") ?: "", "/systemd/notify");
    if (!aside_enter() && !version_1 && !awaited && scope_enter() >= 0)
        (void) aside_enter();
}

void cgroups_step_back(void) {
    SCOPED(memory_release) char *own = own_group(NULL), *parent = own ? path_parent(own) : NULL;
    SCOPED(fd_release) int fd = own && text_equal(path_name(own), ASIDE) ? folder_open(parent) : -1;
    for (Controller i = 0; fd >= 0 && i < CONTROLLER_CPU_TIME; i++)
        (void) cgroup_file_write(fd, "cgroup.subtree_control", "-%s", names[i]);
    if (fd >= 0 && cgroup_file_write(fd, "cgroup.procs", "0") >= 0)
        (void) unlinkat(fd, ASIDE, AT_REMOVEDIR);
}

static void abandoned_remove(int parent_fd) {
    SCOPED(strings_release) Strings children = {0};
    (void) directory_list(parent_fd, ".", &children, IGNORE_ERROR("the next start tries again"));
    FOR_EACH_STRING (child, &children) {
        SCOPED(fd_release)
        int fd = text_after(child, FOLDER_PREFIX) ? openat(parent_fd, child, O_RDONLY | O_CLOEXEC) : -1;
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            (void) cgroup_folder_remove(parent_fd, child);
    }
}

/* Another service may sweep the new folder away before we have locked it. */
static int folder_claim(const char *path) {
    for (int attempt = 0; attempt < 10; attempt++) {
        if (mkdir(path, 0755) < 0 && errno != EEXIST)
            return -errno;
        SCOPED(fd_release) int fd = folder_open(path);
        if (fd >= 0 && fd_lock_wait(fd, BUSY_TIMEOUT_USEC) == 0 && faccessat(fd, "cgroup.procs", F_OK, 0) == 0)
            return fd_move(&fd);
    }
    return -EBUSY;
}

/* Controllers that are mounted together share one. Returns NULL with errno set. */
static const Hierarchy *hierarchy_get(Cgroups *cgroups, int parent_fd, const char *path, bool is_v2) {
    for (size_t i = 0; i < cgroups->count; i++)
        if (text_equal(cgroups->hierarchies[i].path, path))
            return &cgroups->hierarchies[i];

    abandoned_remove(parent_fd);
    int fd = folder_claim(path);
    if (fd < 0) {
        errno = -fd;
        return NULL;
    }
    cgroups->hierarchies[cgroups->count] = (Hierarchy){.path = xstrdup(path), .fd = fd, .is_v2 = is_v2};
    return &cgroups->hierarchies[cgroups->count++];
}

/* Returns why it cannot be used, or NULL. */
static char *controller_open(Cgroups *cgroups, Controller controller, const char *folder) {
    const char *name = names[controller];
    SCOPED(memory_release) char *own = controller == CONTROLLER_FREEZER ? NULL : own_group(name);
    bool is_v2 = !own;
    if (is_v2 && !(own = own_group(NULL)))
        return xformat("the %s cgroup controller is not mounted", name);
    if (is_v2 && text_equal(path_name(own), ASIDE))
        *strrchr(own, '/') = '\0';

    /* Version 2 counts CPU time and freezes with no controller. */
    bool enable = is_v2 && controller < CONTROLLER_CPU_TIME;
    SCOPED(memory_release) char *path = xformat("%s/%s", own, folder);
    SCOPED(fd_release) int parent_fd = folder_open(own);
    SCOPED(strings_release) Strings processes = {0};
    /* The kernel would accept "cpu" and "pids" here, but turn another program's group into a threaded one. */
    if (enable && faccessat(parent_fd, "cgroup.type", F_OK, 0) == 0)
        (void) file_read_split(parent_fd, "cgroup.procs", '\n', &processes);
    if (processes.count > 0)
        return xformat("the service shares its cgroup with other programs: " REMEDY);

    size_t known = cgroups->count;
    const Hierarchy *hierarchy = hierarchy_get(cgroups, parent_fd, path, is_v2);
    if (!hierarchy)
        return xformat("cannot create a cgroup in %s (%s): " REMEDY, own, strerror(errno));
    int r = enable ? cgroup_file_write(parent_fd, "cgroup.subtree_control", "+%s", name) : 0;
    if (r < 0 || (enable && (r = cgroup_file_write(hierarchy->fd, "cgroup.subtree_control", "+%s", name)) < 0))
        return xformat("cannot enable the %s controller in %s (%s): " REMEDY, name, own, strerror(-r));
    if (controller == CONTROLLER_CPU && faccessat(hierarchy->fd, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", F_OK, 0) < 0)
        return xformat("the kernel was built without CONFIG_CFS_BANDWIDTH");
    if (controller == CONTROLLER_FREEZER && cgroups->count > known)
        cgroups->hierarchies[known].only_freezes = true;
    cgroups->of[controller] = hierarchy;
    return NULL;
}

Cgroups *cgroups_open(void) {
    Cgroups *cgroups = xalloc(sizeof *cgroups);
    SCOPED(memory_release) char *folder = xformat(FOLDER_PREFIX "%08" PRIx32, arc4random());
    for (Controller i = 0; i < N_CONTROLLERS; i++)
        cgroups->why[i] = controller_open(cgroups, i, folder);

    /* Version 1 can keep a group out of swap without counting it; version 2 cannot. */
    const Hierarchy *memory = cgroups->of[CONTROLLER_MEMORY];
    SCOPED(strings_release) Strings swaps = {0};
    (void) file_read_split(AT_FDCWD, "/proc/swaps", '\n', &swaps);
    cgroups->swap_escapes =
        memory && memory->is_v2 && swaps.count > 1 && faccessat(memory->fd, "memory.swap.max", F_OK, 0) < 0;
    return cgroups;
}

void cgroups_close(Cgroups *cgroups) {
    if (!cgroups)
        return;
    for (size_t i = 0; i < cgroups->count; i++) {
        Hierarchy *hierarchy = &cgroups->hierarchies[i];
        int r = cgroup_folder_remove(AT_FDCWD, hierarchy->path);
        if (r < 0)
            log_warning("cannot remove the cgroup %s: %s", hierarchy->path, strerror(-r));
        fd_release(&hierarchy->fd);
        free(hierarchy->path);
    }
    for (Controller i = 0; i < N_CONTROLLERS; i++)
        free(cgroups->why[i]);
    free(cgroups);
}

const char *cgroups_unenforced(const Cgroups *cgroups, const char *limit) {
    if (text_equal(limit, "memory"))
        return cgroups->swap_escapes ? "the kernel does not count swap, so a sandbox can swap past its limit"
                                     : cgroups->why[CONTROLLER_MEMORY];
    return cgroups->why[text_equal(limit, "pids") ? CONTROLLER_PIDS : CONTROLLER_CPU];
}

typedef struct FileName {
    char text[64];
} FileName;

static FileName file_name(const Cgroup *cgroup, const char *file) {
    FileName name;
    snprintf(name.text, sizeof name.text, "%s/%s", cgroup->name, file);
    return name;
}

static int limit_write(const Cgroup *cgroup, const Hierarchy *in, const char *file, uint64_t value, const char *none) {
    return value > 0 ? cgroup_file_write(in->fd, file_name(cgroup, file).text, "%" PRIu64, value)
                     : cgroup_file_write(in->fd, file_name(cgroup, file).text, "%s", none);
}

static int memory_limit(const Cgroup *cgroup, const Hierarchy *in, uint64_t bytes) {
    if (in->is_v2) {
        int r = limit_write(cgroup, in, "memory.swap.max", 0, bytes > 0 ? "0" : "max");
        return r < 0 && r != -ENOENT ? r : limit_write(cgroup, in, "memory.max", bytes, "max");
    }
    /* The limit with swap may at no moment be below the one without. */
    if (cgroup->limits.memory > 0)
        (void) limit_write(cgroup, in, "memory.memsw.limit_in_bytes", 0, "-1");
    int r = limit_write(cgroup, in, "memory.limit_in_bytes", bytes, "-1");
    if (r >= 0 && (r = limit_write(cgroup, in, "memory.memsw.limit_in_bytes", bytes, "-1")) == -ENOENT)
        r = limit_write(cgroup, in, "memory.swappiness", 0, "0");
    return r;
}

static int cpu_limit(const Cgroup *cgroup, const Hierarchy *in, uint64_t thousandths) {
    /* The whole machine is the same as no limit, which costs the scheduler less. */
    uint64_t all = 1000 * (uint64_t) sysconf(_SC_NPROCESSORS_CONF);
    uint64_t quota = thousandths >= all ? 0 : thousandths * (CPU_PERIOD_USEC / 1000);
    if (quota > 0 && quota < LEAST_QUOTA_USEC)
        quota = LEAST_QUOTA_USEC;
    if (in->is_v2)
        return limit_write(cgroup, in, "cpu.max", quota, "max");
    /* Version 1 refuses more than a group above us has, and that one then binds. */
    int r = limit_write(cgroup, in, "cpu.cfs_quota_us", quota, "-1");
    return r == -EINVAL ? limit_write(cgroup, in, "cpu.cfs_quota_us", 0, "-1") : r;
}

int cgroup_set_limits(Cgroup *cgroup, const CgroupLimits *limits, Error *err) {
    const Hierarchy *const *of = cgroup->cgroups->of;
    uint64_t pids = limits->pids > 0 && limits->pids < MOST_PIDS - OWN_PROCESSES ? limits->pids + OWN_PROCESSES : 0;
    int r;

    if (of[CONTROLLER_MEMORY] && limits->memory != cgroup->limits.memory &&
        (r = memory_limit(cgroup, of[CONTROLLER_MEMORY], limits->memory)) < 0)
        return error_add(err, r, "cannot limit the sandbox's memory");
    cgroup->limits.memory = limits->memory;
    if (of[CONTROLLER_CPU] && limits->cpus != cgroup->limits.cpus &&
        (r = cpu_limit(cgroup, of[CONTROLLER_CPU], limits->cpus)) < 0)
        return error_add(err, r, "cannot limit the sandbox's CPU time");
    cgroup->limits.cpus = limits->cpus;
    if (of[CONTROLLER_PIDS] && limits->pids != cgroup->limits.pids &&
        (r = limit_write(cgroup, of[CONTROLLER_PIDS], "pids.max", pids, "max")) < 0)
        return error_add(err, r, "cannot limit the sandbox's processes");
    cgroup->limits.pids = limits->pids;
    return 0;
}

int cgroup_create(Cgroups *cgroups, const CgroupLimits *limits, Cgroup **ret_cgroup, Error *err) {
    SCOPED(cgroup_release) Cgroup *cgroup = xalloc(sizeof *cgroup);
    cgroup->cgroups = cgroups;
    snprintf(cgroup->name, sizeof cgroup->name, "%u", cgroups->next_number++);

    for (size_t i = 0; i < cgroups->count; i++)
        if (!cgroups->hierarchies[i].only_freezes && mkdirat(cgroups->hierarchies[i].fd, cgroup->name, 0755) < 0)
            return error_add(err, -errno, "cannot create a cgroup in %s", cgroups->hierarchies[i].path);
    int r = cgroup_set_limits(cgroup, limits, err);
    if (r >= 0)
        *ret_cgroup = MOVE(cgroup);
    return r;
}

typedef struct Joiner {
    const Cgroup *cgroup;
    const Process *process;
} Joiner;

/* Moving a process takes a lock on the whole system and waits some milliseconds for it; a thread that moves itself
 * does not. The new child has only one. */
static int child_join(const void *userdata) {
    const Joiner *joiner = userdata;
    const Cgroup *cgroup = joiner->cgroup;
    for (size_t i = 0; i < cgroup->cgroups->count; i++) {
        const Hierarchy *in = &cgroup->cgroups->hierarchies[i];
        if (in->only_freezes)
            continue;
        SCOPED(fd_release) int folder_fd = openat(in->fd, cgroup->name, O_PATH | O_CLOEXEC);
        SCOPED(fd_release) int fd = openat(folder_fd, in->is_v2 ? "cgroup.procs" : "tasks", O_WRONLY | O_CLOEXEC);
        if (fd < 0 || write(fd, "0", 1) != 1)
            return -1;
    }
    return joiner->process->prepare ? joiner->process->prepare(joiner->process->userdata) : 0;
}

int cgroup_spawn(const Cgroup *cgroup, const Process *process, const int stdio[3], pid_t *ret_pid, Error *err) {
    Process joining = *process;
    const Joiner joiner = {cgroup, process};
    if (cgroup) {
        joining.prepare = child_join;
        joining.userdata = &joiner;
    }
    return process_start(&joining, stdio, ret_pid, err);
}

/* The number after 'key' at the start of a line. */
static uint64_t counter_read(const Cgroup *cgroup, const Hierarchy *in, const char *file, const char *key) {
    SCOPED(strings_release) Strings lines = {0};

    (void) file_read_split(in->fd, file_name(cgroup, file).text, '\n', &lines);
    FOR_EACH_STRING (line, &lines)
        if (text_after(line, key))
            return strtoull(line + strlen(key), NULL, 10);
    return 0;
}

CgroupUsage cgroup_usage(const Cgroup *cgroup) {
    CgroupUsage usage = {0};
    const Hierarchy *in;
    if (!cgroup)
        return usage;

    if ((in = cgroup->cgroups->of[CONTROLLER_MEMORY])) {
        usage.memory = counter_read(cgroup, in, in->is_v2 ? "memory.current" : "memory.usage_in_bytes", "");
        usage.peak_memory = counter_read(cgroup, in, in->is_v2 ? "memory.peak" : "memory.max_usage_in_bytes", "");
        usage.oom_kills = counter_read(cgroup, in, in->is_v2 ? "memory.events" : "memory.oom_control", "oom_kill ");
    }
    if ((in = cgroup->cgroups->of[CONTROLLER_PIDS]))
        usage.forks_refused = counter_read(cgroup, in, "pids.events", "max ");
    if ((in = cgroup->cgroups->of[CONTROLLER_CPU_TIME]))
        usage.cpu_usec = in->is_v2 ? counter_read(cgroup, in, "cpu.stat", "usage_usec ")
                                   : counter_read(cgroup, in, "cpuacct.usage", "") / 1000;
    return usage;
}

int cgroup_freeze(const Cgroup *cgroup, bool frozen) {
    const Hierarchy *in = cgroup->cgroups->of[CONTROLLER_FREEZER];
    if (in && in->only_freezes)
        (void) mkdirat(in->fd, cgroup->name, 0755);
    return in ? cgroup_file_write(in->fd, file_name(cgroup, "cgroup.freeze").text, "%d", frozen) : -EOPNOTSUPP;
}

int cgroup_freezer_admit(const Cgroup *cgroup, pid_t pid) {
    const Hierarchy *in = cgroup->cgroups->of[CONTROLLER_FREEZER];
    return cgroup_file_write(in->fd, file_name(cgroup, "cgroup.procs").text, "%d", pid);
}

bool cgroup_is_frozen(const Cgroup *cgroup, Strings *out_members) {
    const Hierarchy *in = cgroup->cgroups->of[CONTROLLER_FREEZER];

    if (counter_read(cgroup, in, "cgroup.events", "frozen ") != 1)
        return false;
    (void) file_read_split(in->fd, file_name(cgroup, "cgroup.procs").text, '\n', out_members);
    strings_sort(out_members);
    return true;
}

void cgroup_free(Cgroup *cgroup) {
    for (size_t i = 0; cgroup && i < cgroup->cgroups->count; i++) {
        const Hierarchy *in = &cgroup->cgroups->hierarchies[i];
        int r = cgroup_folder_remove(in->fd, cgroup->name);
        if (r < 0)
            log_warning("cannot remove the cgroup %s/%s: %s", in->path, cgroup->name, strerror(-r));
    }
    free(cgroup);
}
