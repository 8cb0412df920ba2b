#include "sandbox/service/storage/layout.h"

#include "base/fs.h"
#include "base/text.h"

static const struct {
    const char *path;
    mode_t mode;
    uid_t owner;
} folders[] = {
    {LAYOUT_PROJECT, 0755, USER_ID}, {"own/home", 0755, 0},        {"own" USER_HOME, 0755, USER_ID},
    {"own/root", 0755, 0},           {"own/tmp", 01777, 0},        {"own/var", 0755, 0},
    {"own/var/tmp", 01777, 0},       {"own/var/log/apt", 0755, 0}, {"own/var/cache/apt/archives/partial", 0755, 0},
};

/* A project here would hide what commands need. */
static const char *const taken_places[] = {"/",    "/usr", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/share", "/etc",
                                           "/var", "/tmp", "/home",    USER_HOME,   "/run",     "/dev/shm",   NULL};
static const char *const taken_trees[] = {"proc",       "sys",           "dev",        "bin",         "sbin",
                                          "lib",        "lib32",         "lib64",      "libx32",      ".darn-init",
                                          ".darn-door", ".darn-preload", ".darn-root", ".darn-images"};

const char *path_inside(const char *path, const char *folder) {
    const char *rest = text_after(path, folder);
    return !rest || !*rest ? rest : *rest == '/' ? rest + 1 : NULL;
}

static int part_force(int dir_fd, const char *name, mode_t mode, uid_t owner) {
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    SCOPED(fd_release) int fd = openat(dir_fd, name, flags);
    if (fd >= 0)
        return fd_move(&fd);
    if (errno != ENOENT && ((errno != ENOTDIR && errno != ELOOP) || unlinkat(dir_fd, name, 0) < 0))
        return -errno;
    if ((mkdirat(dir_fd, name, mode) < 0 && errno != EEXIST) || (fd = openat(dir_fd, name, flags)) < 0)
        return -errno;
    if (fchown(fd, owner, owner) == 0 && (!(mode & 022) || fchmod(fd, mode) == 0))
        return fd_move(&fd);
    /* A second try would take the folder for finished, so one that stays must not invite any. */
    int r = -errno;
    return unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 ? -EIO : r;
}

int folder_force(int dir_fd, const char *path, mode_t mode, uid_t owner) {
    SCOPED(memory_release) char *parts = xstrdup(path);
    int fd = -1;

    for (char *rest = parts, *name; (name = strsep(&rest, "/"));) {
        int next = part_force(fd >= 0 ? fd : dir_fd, name, mode, owner);
        fd_release(&fd);
        if (next < 0)
            return next;
        fd = next;
    }
    return fd;
}

int layout_create(int volume_fd, Error *err) {
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        SCOPED(fd_release)
        int fd = folder_force(volume_fd, folders[i].path, folders[i].mode, HOST_ID(folders[i].owner));
        if (fd < 0)
            return error_add(err, fd, "cannot create '%s'", folders[i].path);
    }
    if (symlinkat("/run", volume_fd, "own/var/run") < 0 || symlinkat("/run/lock", volume_fd, "own/var/lock") < 0)
        return error_add(err, -errno, "cannot fill /var");
    return 0;
}

int layout_check_root(const char *root, char **ret_root, Error *err) {
    if (root[0] != '/')
        return error_set(err, -EINVAL, "the project's root '%s' is not an absolute path", root);

    SCOPED(strings_release) Strings parts = {0};
    SCOPED(buffer_release) Buffer tidy = {0};
    strings_split(&parts, root, strlen(root), '/');
    FOR_EACH_STRING (part, &parts)
        if (!text_equal(part, "."))
            buffer_printf(&tidy, "/%s", part);
    if (tidy.size == 0)
        buffer_puts(&tidy, "/");

    bool taken = text_is_listed(tidy.data, taken_places);
    for (size_t i = 0; i < COUNT_OF(taken_trees) && !text_after(tidy.data, "/dev/shm/"); i++)
        taken |= path_is_within(tidy.data + 1, taken_trees[i]);
    if (taken)
        return error_set(err, -EINVAL, "'%s' is a system directory and cannot be a project's root", root);
    if (!path_is_clean(tidy.data + 1))
        return error_set(err, -EINVAL, "the project's root is too long or holds '..': '%s'", root);
    *ret_root = buffer_take(&tidy);
    return 0;
}
