#include "sandbox/service/isolation/runtime.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>

#include "base/embed.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/process.h"
#include "base/text.h"
#include "sandbox/client.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/isolation/mounts.h"
#include "sandbox/service/storage/layout.h"

#define UNIFIED "/sys/fs/cgroup/unified"
#define RUNSC_STATE STAGE "/runsc"
#define PRELOAD_PATH "/.darn-preload"

static void mount_describe(json_t *array, const char *top, const char *path, const char *type, const char *options) {
    SCOPED(strings_release) Strings list = {0};

    strings_split(&list, options, strlen(options), ',');
    json_array_append_new(array, json_pack("{ss+ ss ss so}", "destination", top, path, "type", type, "source", type,
                                           "options", json_from_strings(&list)));
}

static void kernel_mounts_describe(json_t *array, const char *top) {
    mount_describe(array, top, "/proc", "proc", "nosuid,nodev,noexec");
    mount_describe(array, top, "/sys", "sysfs", "nosuid,nodev,noexec,ro");
}

static json_t *mounts_describe(const Runtime *runtime) {
    SCOPED(strings_release) Strings images = {0};
    json_t *array = json_array();

    kernel_mounts_describe(array, "");
    mount_describe(array, "", "/dev/pts", "devpts", "nosuid,noexec,newinstance,ptmxmode=0666,mode=0620");
    (void) directory_list(AT_FDCWD, STAGE_ROOT SANDBOX_IMAGES, &images, IGNORE_ERROR("most sandboxes have none"));
    FOR_EACH_STRING (name, &images) {
        SCOPED(memory_release) char *top = xformat(SANDBOX_IMAGES "%s", name);
        kernel_mounts_describe(array, top);
        if (runtime->own_kernel) {
            mount_describe(array, top, "/dev", "devtmpfs", "");
            mount_describe(array, top, "/dev/shm", "tmpfs", "mode=1777");
        }
    }
    /* gVisor keeps /tmp in its memory unless told otherwise, and brings a /dev of its own. */
    if (runtime->own_kernel) {
        json_array_append_new(array, json_pack("{ss ss ss s[sss]}", "destination", "/tmp", "type", "bind", "source",
                                               STAGE_ROOT "/tmp", "options", "rbind", "nosuid", "nodev"));
        json_array_append_new(array, json_pack("{ss ss ss s[s]}", "destination", "/dev/shm", "type", "tmpfs", "source",
                                               "tmpfs", "options", "mode=1777"));
    }
    return array;
}

static json_t *process_describe(void) {
    /* Enough to install packages; no mounting, tracing or raw network access. */
    int id = rootless_active() ? (int) USER_ID : 0;
    SCOPED(json_release)
    json_t *capabilities = rootless_active() ? json_array()
                                             : json_pack("[ssssssssss]", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER",
                                                         "CAP_FSETID", "CAP_KILL", "CAP_SETGID", "CAP_SETUID",
                                                         "CAP_SETFCAP", "CAP_SYS_CHROOT", "CAP_NET_BIND_SERVICE");
    /* Without root, they are for the relay and for services that run from images. Process 1 withholds them from
     * commands. */
    bool has_images = access(STAGE_ROOT SANDBOX_IMAGES, F_OK) == 0;
    json_t *ambient = rootless_active()
                          ? json_pack("[ss*]", "CAP_NET_BIND_SERVICE", has_images ? "CAP_SYS_CHROOT" : NULL)
                          : json_array();
    json_array_extend(capabilities, ambient);
    return json_pack("{s[s] s[s] ss sb s{sisi} s{sOsOsOsOso}}", "args", INIT_PATH, "env", "HOME=/", "cwd", "/",
                     "noNewPrivileges", true, "user", "uid", id, "gid", id, "capabilities", "bounding", capabilities,
                     "effective", capabilities, "permitted", capabilities, "inheritable", ambient, "ambient", ambient);
}

static json_t *isolation_describe(void) {
    static const char *const kinds[] = {"user", "mount", "pid", "ipc", "uts", "network", "cgroup"};
    SCOPED(json_release)
    json_t *map = json_pack("[{sisisi}]", "containerID", rootless_active() ? (int) USER_ID : 0, "hostID",
                            (int) HOST_ROOT_ID, "size", rootless_active() ? 1 : (int) ID_COUNT);
    json_t *namespaces = json_array();

    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        json_array_append_new(namespaces, json_pack("{ss}", "type", kinds[i]));
    return json_pack("{so sO sO}", "namespaces", namespaces, "uidMappings", map, "gidMappings", map);
}

static int bundle_write(const Runtime *runtime, Error *err) {
    SCOPED(json_release)
    json_t *config = json_pack("{ss ss s{sssb} so so so}", "ociVersion", "1.0.2", "hostname", SANDBOX_HOSTNAME, "root",
                               "path", STAGE_ROOT, "readonly", !runtime->own_kernel, "process", process_describe(),
                               "mounts", mounts_describe(runtime), "linux", isolation_describe());
    return json_file_replace(AT_FDCWD, STAGE "/config.json", config, 0644, err);
}

/* Writes the OCI bundle to STAGE and runs 'argv' there, which must write RUNTIME_PID_FILE and exit. */
static int runtime_launch(const Runtime *runtime, const char *const *argv, const Cgroup *cgroup, int control_fd,
                          pid_t *ret_pid, Error *err) {
    SCOPED(fd_release) int log_fd = memfd_create("log", MFD_CLOEXEC);
    int r = log_fd < 0 ? error_add(err, -errno, "cannot start %s", runtime->name) : bundle_write(runtime, err);
    if (r < 0)
        return r;

    Process process = {.argv = argv, .directory = STAGE};
    pid_t pid = 0;
    r = cgroup_spawn(cgroup, &process, (int[]){control_fd, log_fd, log_fd}, &pid, err);
    if (r < 0)
        return r == -ENOENT && runtime_check(runtime, err) < 0 ? -ENOPKG : r;
    if (process_wait(pid) != 0) {
        char log[4096];
        ssize_t size = pread(log_fd, log, sizeof log, 0);
        SCOPED(memory_release) char *cause = text_last_line(log, size > 0 ? (size_t) size : 0);
        return error_set(err, -EIO, "%s failed: %s", runtime->name, cause);
    }
    return runtime_pid_read(ret_pid, err);
}

int runtime_pid_read(pid_t *ret_pid, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    int r = file_read(AT_FDCWD, RUNTIME_PID_FILE, 32, &text, err);
    *ret_pid = (pid_t) strtol(buffer_text(&text), NULL, 10);
    return r;
}

static int crun_start(const Runtime *runtime, const Cgroup *cgroup, int control_fd, RuntimeProcesses *ret_processes,
                      Error *err) {
    /* crun refuses a host with both cgroup versions, even when told to leave cgroups alone. Without root a mount can
     * only be covered. */
    if (umount2(UNIFIED, MNT_DETACH) < 0 && errno != ENOENT)
        (void) mount("tmpfs", UNIFIED, "tmpfs", MS_RDONLY, NULL);

    const char *argv[] = {"crun",       "--cgroup-manager=disabled",
                          "--root",     (STAGE "/crun"),
                          "run",        "--detach",
                          "--pid-file", (RUNTIME_PID_FILE),
                          "sandbox",    NULL};
    return runtime_launch(runtime, argv, cgroup, control_fd, &ret_processes->main, err);
}

EMBED_BYTES(preload_bytes, INIT_PROGRAM ".so");

/* gVisor answers the sandbox's system calls itself. A second process, its "gofer", reads and writes the files. */
static pid_t gofer_find(void) {
    SCOPED(strings_release) Strings names = {0};
    (void) directory_list(AT_FDCWD, RUNSC_STATE, &names, IGNORE_ERROR("no gofer is known then"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat(RUNSC_STATE "/%s", name);
        SCOPED(json_release) json_t *state = text_ends_with(name, ".state") ? json_load_file(path, 0, NULL) : NULL;
        if (state)
            return (pid_t) json_get_int(state, "goferPid");
    }
    return 0;
}

static int runsc_start(const Runtime *runtime, const Cgroup *cgroup, int control_fd, RuntimeProcesses *ret_processes,
                       Error *err) {
    size_t size = EMBEDDED_SIZE(preload_bytes);
    int r = file_replace(AT_FDCWD, STAGE_ROOT PRELOAD_PATH, preload_bytes, size, 0755, err);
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
    r = runtime_launch(runtime, argv, cgroup, control_fd, &ret_processes->main, err);
    if (r >= 0)
        ret_processes->helper = gofer_find();
    return r;
}

const Runtime runtimes[] = {{.name = "crun", .start = crun_start},
                            {.name = "runsc", .own_kernel = true, .preload = PRELOAD_PATH, .start = runsc_start},
                            {0}};

int runtime_check(const Runtime *runtime, Error *err) {
    if (runtime->own_kernel && rootless_active())
        return error_set(err, -EPERM, "%s needs a sandbox service that runs as root", runtime->name);

    const char *path = getenv("PATH") ?: "";
    SCOPED(strings_release) Strings folders = {0};
    strings_split(&folders, path, strlen(path), ':');
    FOR_EACH_STRING (folder, &folders) {
        SCOPED(memory_release) char *program = xformat("%s/%s", folder, runtime->name);
        if (access(program, X_OK) == 0)
            return 0;
    }
    return error_set(err, -ENOPKG, "%s is missing: install the package %s", runtime->name, runtime->name);
}

int runtime_find(const char *name, const Runtime **ret_runtime, Error *err) {
    for (const Runtime *runtime = runtimes; runtime->name; runtime++)
        if (!name || text_equal(name, runtime->name)) {
            *ret_runtime = runtime;
            return runtime_check(runtime, err);
        }
    return error_set(err, -EINVAL, "there is no runtime '%s'; use crun or runsc", name);
}
