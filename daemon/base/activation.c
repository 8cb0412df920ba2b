#include "base/activation.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "base/fs.h"
#include "base/text.h"

int activation_take(const char *name, int *ret_fd, Error *err) {
    char **names = NULL;
    int count = sd_listen_fds_with_names(0, &names), fd = -1, found = 0;

    if (count < 0)
        return error_add(err, count, "cannot take the sockets that systemd passed");
    for (int i = 0; i < count; i++) {
        if (text_equal(names[i], name)) {
            fd = SD_LISTEN_FDS_START + i;
            found++;
        }
        free(names[i]);
    }
    free((void *) names);
    if (found > 1)
        return error_set(err, -EINVAL,
                         "systemd passed %d sockets named '%s', not one; put an empty ListenStream= before yours",
                         found, name);
    if (found && (sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, 1) <= 0 || fcntl(fd, F_SETFL, O_NONBLOCK) < 0))
        return error_set(err, -EINVAL, "what systemd passed as '%s' is not a listening stream socket", name);
    *ret_fd = fd;
    return 0;
}

int activation_take_file(const char *name, const char *state, const char *file, int *ret_fd, Error *err) {
    SCOPED(memory_release) char *path = xformat("%s/%s", state, file);
    struct sockaddr_un address = {0};
    struct stat wanted, passed;

    int r = activation_take(name, ret_fd, err);
    if (r < 0 || *ret_fd < 0)
        return r;
    if (getsockname(*ret_fd, (struct sockaddr *) &address, &(socklen_t){sizeof address}) == 0 &&
        address.sun_family == AF_UNIX && stat(address.sun_path, &passed) == 0 && stat(path, &wanted) == 0 &&
        passed.st_dev == wanted.st_dev && passed.st_ino == wanted.st_ino)
        return 0;
    fd_release(ret_fd);
    return error_set(err, -EINVAL, "the socket that systemd passed as '%s' is not '%s'; change its ListenStream=", name,
                     path);
}
