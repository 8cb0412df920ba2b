#include <sys/mount.h>

#include "sandbox/service/isolation/mounts.h"
#include "sandbox/service/isolation/runtime.h"

#define UNIFIED "/sys/fs/cgroup/unified"

static int crun_start(const Cgroup *cgroup, int control_fd, RuntimeProcesses *ret_processes, Error *err) {
    /* crun refuses a host with both cgroup versions, even when told to leave cgroups alone. Without root a mount can
     * only be covered. */
    if (umount2(UNIFIED, MNT_DETACH) < 0 && errno != ENOENT)
        (void) mount("tmpfs", UNIFIED, "tmpfs", MS_RDONLY, NULL);

    const char *argv[] = {"crun",       "--cgroup-manager=disabled",
                          "--root",     (STAGE "/crun"),
                          "run",        "--detach",
                          "--pid-file", (RUNTIME_PID_FILE),
                          "sandbox",    NULL};
    return runtime_launch(&runtime_crun, argv, cgroup, control_fd, &ret_processes->main, err);
}

const Runtime runtime_crun = {.name = "crun", .start = crun_start};
