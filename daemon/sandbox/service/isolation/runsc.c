/* gVisor answers the sandbox's system calls itself. A second process, its "gofer", reads and writes the files. */
#include <sched.h>
#include <sys/mount.h>

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/service/isolation/mounts.h"
#include "sandbox/service/isolation/runtime.h"

#define RUNSC_STATE STAGE "/runsc"
#define PRELOAD_PATH "/.darn-preload"

__asm__(".pushsection .rodata\n"
        "preload_start: .incbin \"" INIT_PROGRAM ".so\"\n"
        "preload_end:\n"
        ".popsection");
extern const char preload_start[] __attribute__((visibility("hidden"))),
    preload_end[] __attribute__((visibility("hidden")));

static pid_t gofer_find(void) {
    SCOPED(strings_release) Strings names = {0};
    (void) directory_list(AT_FDCWD, RUNSC_STATE, &names, &(Error){0});
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat(RUNSC_STATE "/%s", name);
        SCOPED(json_release) json_t *state = text_ends_with(name, ".state") ? json_load_file(path, 0, NULL) : NULL;
        if (state)
            return (pid_t) json_get_int(state, "goferPid");
    }
    return 0;
}

static int runsc_start(const Cgroup *cgroup, int control_fd, RuntimeProcesses *ret_processes, Error *err) {
    size_t size = (size_t) ((uintptr_t) preload_end - (uintptr_t) preload_start);
    int r = file_replace(AT_FDCWD, STAGE_ROOT PRELOAD_PATH, preload_start, size, 0755, err);
    if (r < 0)
        return r;

    /* runsc cannot do this itself to a mount that is nosuid. */
    if (mount(NULL, STAGE_ROOT, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, NULL) < 0)
        return error_add(err, -errno, "cannot make the sandbox's root read-only");

    /* Its control socket is abstract, so on the host's network the name would be open to all and taken by the first. */
    if (unshare(CLONE_NEWNET) < 0)
        return error_add(err, -errno, "cannot create a network namespace");

    /* "shared" keeps no file in gVisor's memory alone, as the service uploads to and snapshots a running sandbox.
     * Newer versions keep writes in an overlay of their own unless told not to. */
    const char *argv[] = {"runsc",
                          "--root",
                          (RUNSC_STATE),
                          "--network=none",
                          "--ignore-cgroups",
                          "--host-uds=open",
                          "--file-access=shared",
                          "--overlay2=none",
                          "run",
                          "--detach",
                          "--pid-file",
                          (RUNTIME_PID_FILE),
                          "sandbox",
                          NULL};
    r = runtime_launch(&runtime_runsc, argv, cgroup, control_fd, &ret_processes->main, err);
    if (r >= 0)
        ret_processes->helper = gofer_find();
    return r;
}

const Runtime runtime_runsc = {.name = "runsc", .own_kernel = true, .preload = PRELOAD_PATH, .start = runsc_start};
