#include "sandbox/service/isolation/gateway_socket.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "sandbox/init/protocol.h"

int gateway_sockets_mount(Error *err) {
    int r = directory_create(AT_FDCWD, POOL_GATEWAY_SOCKETS, 0755, err);
    if (r >= 0 && mount("tmpfs", POOL_GATEWAY_SOCKETS, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") < 0)
        return error_add(err, -errno, "cannot mount '" POOL_GATEWAY_SOCKETS "'");
    return r;
}

int gateway_socket_make(GatewaySocket *gateway_socket, Error *err) {
    static atomic_ulong count;
    if (gateway_socket->folder)
        return 0;
    SCOPED(memory_release) char *folder = xformat(POOL_GATEWAY_SOCKETS "/%lu", ++count);
    int r = directory_create(AT_FDCWD, folder, 0755, err);
    if (r >= 0)
        gateway_socket->folder = MOVE(folder);
    return r;
}

int gateway_socket_listen(GatewaySocket *gateway_socket, Error *err) {
    int r = gateway_socket_make(gateway_socket, err);
    if (r < 0 || gateway_socket->listen_fd >= 0)
        return r;

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" INIT_GATEWAY_SOCKET, gateway_socket->folder);
    (void) unlink(address.sun_path);
    SCOPED(fd_release) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *) &address, sizeof address) < 0 || chmod(address.sun_path, 0666) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_add(err, -errno, "cannot create the sandbox's listener");
    gateway_socket->listen_fd = fd_move(&fd);
    return 0;
}

void gateway_socket_release(GatewaySocket *gateway_socket) {
    /* Wakes the clients that hold copies of it. */
    if (gateway_socket->listen_fd >= 0)
        (void) shutdown(gateway_socket->listen_fd, SHUT_RDWR);
    fd_release(&gateway_socket->listen_fd);
    if (gateway_socket->folder)
        (void) tree_remove(AT_FDCWD, gateway_socket->folder, IGNORE_ERROR("its tmpfs ends with the service"));
    free(MOVE(gateway_socket->folder));
}
