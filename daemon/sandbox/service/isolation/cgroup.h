/* Limits on memory, CPU and processes, with cgroups of either version. Safe from threads.
 *
 * A service keeps its groups in one folder below its own group, and holds a lock on that folder. Each start removes
 * the folders that nobody holds, which are those of killed services. */
#pragma once

#include "base/process.h"

typedef struct Cgroups Cgroups; /* The service's folder. */
typedef struct Cgroup Cgroup;   /* One sandbox's group. */

/* 0 is no limit. */
typedef struct CgroupLimits {
    uint64_t memory; /* Bytes, swap included. */
    uint64_t cpus;   /* Thousandths of a CPU. */
    uint64_t pids;   /* Processes and threads, besides the few that run a command. */
} CgroupLimits;

/* Totals since the group was made; what the host cannot count is 0. */
typedef struct CgroupUsage {
    uint64_t cpu_usec, memory, peak_memory;
    uint64_t oom_kills, forks_refused; /* One that rose during a command names the limit that it hit. */
} CgroupUsage;

/* Version 2 lets a group limit its children only while it holds no process itself. The first call moves us into a
 * child, after asking systemd for a scope if the group is not ours alone; make it before forking. The second leaves the
 * child, once we are alone again. */
void cgroups_step_aside(void);
void cgroups_step_back(void);

/* Never fails: what does not work is reported by cgroups_unenforced(). */
Cgroups *cgroups_open(void);
/* Free every group first. Accepts NULL. */
void cgroups_close(Cgroups *cgroups);
/* Why "memory", "cpus" or "pids" cannot be enforced, or NULL if it can. */
const char *cgroups_unenforced(const Cgroups *cgroups, const char *limit);

/* Skips the limits that cannot be enforced. One group may serve a sandbox's containers one after another. */
int cgroup_create(Cgroups *cgroups, const CgroupLimits *limits, Cgroup **ret_cgroup, Error *err);
int cgroup_set_limits(Cgroup *cgroup, const CgroupLimits *limits, Error *err);
/* Like process_start(), with the child in the group. 'cgroup' may be NULL. */
int cgroup_spawn(const Cgroup *cgroup, const Process *process, const int stdio[3], pid_t *ret_pid, Error *err);
/* NULL gives zeroes. */
CgroupUsage cgroup_usage(const Cgroup *cgroup);

/* Version 2's freezer. These return a negative errno, the first also where there is none. */
int cgroup_freeze(const Cgroup *cgroup, bool frozen);
/* On a host with both versions a process is in the freezer only once it or an ancestor was admitted. */
int cgroup_freezer_admit(const Cgroup *cgroup, pid_t pid);
/* Whether all that are in it have come to rest. If so, it appends their ids, sorted. */
bool cgroup_is_frozen(const Cgroup *cgroup, Strings *out_members);

/* End its processes first. Accepts NULL. */
void cgroup_free(Cgroup *cgroup);
DEFINE_RELEASE(cgroup_release, Cgroup, cgroup_free)

/* Moves this process into a new delegated scope, which systemd removes once it is empty. Root asks the system's
 * manager, and anyone else their own. Returns a negative errno if there is none, or if it refuses. */
int scope_enter(void);
