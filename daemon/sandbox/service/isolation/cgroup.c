#include "sandbox/service/isolation/cgroup.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/service/isolation/cgroup_tree.h"

#define CPU_PERIOD_USEC 100000
#define LEAST_QUOTA_USEC 1000
#define OWN_PROCESSES 3 /* The runtime while it starts; then process 1 and a command's keeper. */
#define MOST_PIDS 4194304

struct Cgroup {
    const Cgroups *cgroups;
    char name[16];
    CgroupLimits limits;
};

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
    SCOPED(buffer_release) Buffer text = {0};
    if (cgroup_file_read(in->fd, file_name(cgroup, file).text, &text) < 0)
        return 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));)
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
    SCOPED(buffer_release) Buffer text = {0};

    if (counter_read(cgroup, in, "cgroup.events", "frozen ") != 1)
        return false;
    (void) cgroup_file_read(in->fd, file_name(cgroup, "cgroup.procs").text, &text);
    strings_split(out_members, buffer_text(&text), text.size, '\n');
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
