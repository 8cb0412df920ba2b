#include "sandbox/service/isolation/cgroup_tree.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/isolation/scope.h"

#define FOLDER_PREFIX "darn-sandboxes."
#define ASIDE "darn-service"
#define PATIENCE_USEC (2 * USEC_PER_SEC)
#define REMEDY "run darn-sandboxd as a systemd service with Delegate=yes"

static const char *const names[N_CONTROLLERS] = {"memory", "cpu", "pids", "cpuacct", "freezer"};

int cgroup_file_write(int dir_fd, const char *file, const char *format, ...) {
    char text[64];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    SCOPED(fd_release) int fd = openat(dir_fd, file, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

int cgroup_file_read(int dir_fd, const char *file, Buffer *out) {
    SCOPED(fd_release) int fd = openat(dir_fd, file, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_read_all(fd, 16 * MIB, out);
}

int cgroup_folder_remove(int dir_fd, const char *name) {
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno != EBUSY)
        return faccessat(dir_fd, name, F_OK, 0) == 0 ? -EPERM : 0;

    SCOPED(fd_release) int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    SCOPED(strings_release) Strings children = {0};
    (void) directory_list(fd, ".", &children, &(Error){0});
    FOR_EACH_STRING (child, &children) {
        struct stat status;
        if (fstatat(fd, child, &status, 0) == 0 && S_ISDIR(status.st_mode) && cgroup_folder_remove(fd, child) < 0)
            return -EBUSY;
    }
    for (uint64_t deadline = monotonic_usec() + PATIENCE_USEC; unlinkat(dir_fd, name, AT_REMOVEDIR) < 0; usleep(500))
        if (errno != EBUSY || monotonic_usec() >= deadline)
            return errno == ENOENT ? 0 : -errno;
    return 0;
}

static void file_split(int dir_fd, const char *file, char separator, Strings *out) {
    SCOPED(buffer_release) Buffer text = {0};
    if (cgroup_file_read(dir_fd, file, &text) >= 0 && text.size > 0)
        strings_split(out, text.data, text.size - (text.data[text.size - 1] == '\n'), separator);
}

static bool list_has(const char *list, size_t size, const char *word) {
    SCOPED(strings_release) Strings words = {0};
    strings_split(&words, list, size, ',');
    return strings_contain(&words, word);
}

/* Where 'group' appears in the version 1 hierarchy of 'controller', or with NULL in version 2's. */
static char *group_locate(const char *controller, const char *group) {
    SCOPED(strings_release) Strings mounts = {0};
    file_split(AT_FDCWD, "/proc/self/mountinfo", '\n', &mounts);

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
    file_split(AT_FDCWD, "/proc/self/cgroup", '\n', &lines);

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
    file_split(fd, "cgroup.procs", '\n', &processes);
    file_split(fd, "cgroup.controllers", ' ', &controllers);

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
    (void) directory_list(parent_fd, ".", &children, &(Error){0});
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
        if (fd >= 0 && fd_lock_wait(fd, PATIENCE_USEC) == 0 && faccessat(fd, "cgroup.procs", F_OK, 0) == 0)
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
        file_split(parent_fd, "cgroup.procs", '\n', &processes);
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
    file_split(AT_FDCWD, "/proc/swaps", '\n', &swaps);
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
