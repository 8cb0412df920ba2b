#include "sandbox/service/host.h"

#include <sched.h>
#include <signal.h>

#include "base/fs.h"
#include "base/process.h"
#include "sandbox/service/isolation/runtime.h"
#include "sandbox/service/storage/layout.h"

#define IDLE_STACK 65536
#define PRIVATE_DEPTH 8

static int idle(void *unused) {
    (void) unused;
    return pause();
}

/* The kernel takes an id mapping only in the form of a user namespace, and makes one only for a process. */
int idmap_open(const char *users, const char *groups, int *ret_fd, Error *err) {
    SCOPED(memory_release) char *stack = xalloc(IDLE_STACK);
    pid_t pid = clone(idle, stack + IDLE_STACK, CLONE_NEWUSER | CLONE_FILES | SIGCHLD, NULL);
    if (pid < 0)
        return error_add(err, -errno, "cannot create a user namespace (see the sysctl user.max_user_namespaces)");

    SCOPED(memory_release) char *path = xformat("/proc/%d/ns/user", pid);
    int r = id_map_write(pid, "uid_map", users);
    if (r >= 0)
        r = id_map_write(pid, "gid_map", groups);
    if (r >= 0 && (*ret_fd = open(path, O_RDONLY | O_CLOEXEC)) < 0)
        r = -errno;
    (void) kill(pid, SIGKILL);
    (void) process_wait(pid);
    return r < 0 ? error_add(err, r, "cannot map the sandboxes' user ids") : 0;
}

/* A rootless sandbox reads with its user's rights, and that user may be a container's root. */
static void private_files_find(const char *folder, unsigned depth, Strings *out) {
    SCOPED(strings_release) Strings names = {0};
    (void) directory_list(AT_FDCWD, folder, &names, IGNORE_ERROR("a sandbox could not list it either"));
    FOR_EACH_STRING (name, &names) {
        SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
        struct stat status;
        if (lstat(path, &status) < 0)
            continue;
        bool is_folder = S_ISDIR(status.st_mode);
        if (!(status.st_mode & (is_folder ? S_IXOTH : S_IROTH))) {
            if (access(path, is_folder ? X_OK : R_OK) == 0)
                strings_add(out, path);
        } else if (is_folder && depth < PRIVATE_DEPTH)
            private_files_find(path, depth + 1, out);
    }
}

int host_open(Host *host, const char *state, Error *err) {
    host->state = realpath(state, NULL);
    if (!host->state)
        return error_add(err, -errno, "cannot resolve '%s'", state);
    if (rootless_active()) {
        private_files_find("/etc", 0, &host->private_files);
        return 0;
    }
    SCOPED(memory_release) char *map = xformat("0 %u %u", ID_SHIFT, ID_COUNT);
    return idmap_open(map, map, &host->idmap_fd, err);
}

void host_release(Host *host) {
    terms_cache_free(MOVE(host->terms));
    fd_release(&host->idmap_fd);
    strings_release(&host->private_files);
    free(MOVE(host->state));
}

void host_describe(json_t *info) {
    json_t *names = json_array();
    for (const Runtime *runtime = runtimes; runtime->name; runtime++)
        if (runtime_check(runtime, IGNORE_ERROR("it is left out")) >= 0)
            json_array_append_new(names, json_string(runtime->name));
    json_object_set_new(info, "runtimes", names);
    json_object_set_new(info, "rootless", json_boolean(rootless_active()));
    if (rootless_active())
        json_array_append_new(json_object_get(info, "unenforced"),
                              json_pack("{ssss}", "limit", "separate user", "why",
                                        "without root, commands run as you: they can read your files in /usr and /opt, "
                                        "and cannot install system packages"));
}
