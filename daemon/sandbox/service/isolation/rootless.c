#include "sandbox/service/isolation/rootless.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/quantity.h"

static bool active;

bool rootless_needed(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (geteuid() != 0 || syscall(SYS_capget, &header, sets) < 0 || !(sets[0].effective & CAP_TO_MASK(CAP_SYS_ADMIN)))
        return true;

    SCOPED(buffer_release) Buffer map = {0};
    return file_read(AT_FDCWD, "/proc/self/uid_map", 64 * KIB, &map, IGNORE_ERROR("no map means no user namespaces")) >=
               0 &&
           !strstr(buffer_text(&map), " 4294967295\n");
}

int id_map_write(pid_t pid, const char *file, const char *content) {
    SCOPED(memory_release) char *path = pid ? xformat("/proc/%d/%s", pid, file) : xformat("/proc/self/%s", file);
    return file_write_text(AT_FDCWD, path, 0, 0, content);
}

int rootless_enter(Error *err) {
    SCOPED(memory_release) char *users = xformat("0 %u 1", geteuid()), *groups = xformat("0 %u 1", getegid());
    int r = unshare(CLONE_NEWUSER) < 0 ? -errno : id_map_write(0, "setgroups", "deny");
    if (r < 0 || (r = id_map_write(0, "uid_map", users)) < 0 || (r = id_map_write(0, "gid_map", groups)) < 0)
        return error_set(err, r, "cannot create a user namespace (%s)", strerror(-r));
    active = true;
    return 0;
}

bool rootless_active(void) {
    return active;
}

int rootless_check_root(Error *err) {
    return active ? error_set(err, -EPERM,
                              "a rootless sandbox has no root user and cannot install system packages; "
                              "run darn-sandboxd as root for that")
                  : 0;
}
