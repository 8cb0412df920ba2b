#include "base/state.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "base/text.h"

char *state_directory(const char *option) {
    const char *chosen = text_empty(option) ? getenv("DARN_STATE") : option;
    if (!text_empty(chosen))
        return path_absolute(chosen);

    const char *base = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    if (geteuid() == 0 || access(STATE_SYSTEM, W_OK | X_OK) == 0 || (text_empty(base) && text_empty(home)))
        return xstrdup(STATE_SYSTEM);
    return text_empty(base) ? xformat("%s/.local/state/darn", home) : xformat("%s/darn", base);
}

char *state_own_folder(const char *state, const char *name) {
    const char *base = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    struct stat status;

    if (!text_empty(state) && (stat(state, &status) == 0 ? status.st_uid == geteuid() : errno == ENOENT))
        return xformat("%s/%s", state, name);
    if (!text_empty(base))
        return xformat("%s/darn/%s", base, name);
    return text_empty(home) ? NULL : xformat("%s/.local/state/darn/%s", home, name);
}

int state_cache_folder(const char *name, char **ret_path, Error *err) {
    const char *own = getenv("CACHE_DIRECTORY"), *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");

    if (text_empty(own) && text_empty(base) && text_empty(home))
        return error_set(err, -ENOENT, "there is no folder for downloads; set XDG_CACHE_HOME");
    SCOPED(memory_release)
    char *path = !text_empty(own)    ? xformat("%s/%s", own, name)
                 : !text_empty(base) ? xformat("%s/darn/%s", base, name)
                                     : xformat("%s/.cache/darn/%s", home, name);
    int r = directory_create(AT_FDCWD, path, 0700, err);
    if (r >= 0 && !(*ret_path = realpath(path, NULL)))
        return error_add(err, -errno, "cannot find '%s'", path);
    return r;
}

static struct sockaddr_un address_in(int dir_fd, const char *name) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", dir_fd, name);
    return address;
}

int state_listen(const char *state, const char *name, int type, mode_t mode, int *ret_fd, Error *err) {
    SCOPED(fd_release) int dir_fd = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (dir_fd < 0)
        return error_add(err, -errno, "cannot open '%s'", state);

    struct sockaddr_un address = address_in(dir_fd, name);
    SCOPED(fd_release) int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    (void) unlinkat(dir_fd, name, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *) &address, sizeof address) < 0 ||
        fchmodat(dir_fd, name, mode, AT_SYMLINK_NOFOLLOW) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_add(err, -errno, "cannot listen on '%s/%s'", state, name);
    *ret_fd = fd_move(&fd);
    return 0;
}

int state_connect(const char *state, const char *name, int type, int *ret_fd, Error *err) {
    SCOPED(fd_release) int dir_fd = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(fd_release) int fd = dir_fd < 0 ? -1 : socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    struct sockaddr_un address = address_in(dir_fd, name);

    if (fd < 0 || connect(fd, (struct sockaddr *) &address, sizeof address) < 0)
        return error_add(err, errno == ENOENT ? -ECONNREFUSED : -errno, "cannot connect to '%s/%s'", state, name);
    *ret_fd = fd_move(&fd);
    return 0;
}
