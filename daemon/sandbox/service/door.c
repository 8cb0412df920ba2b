#include "sandbox/service/door.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "sandbox/init/protocol.h"

int doors_mount(Error *err) {
    int r = directory_create(AT_FDCWD, POOL_DOORS, 0755, err);
    if (r >= 0 && mount("tmpfs", POOL_DOORS, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=755") < 0)
        return error_add(err, -errno, "cannot mount '" POOL_DOORS "'");
    return r;
}

int door_make(Door *door, Error *err) {
    static atomic_ulong count;
    if (door->folder)
        return 0;
    SCOPED(memory_release) char *folder = xformat(POOL_DOORS "/%lu", ++count);
    int r = directory_create(AT_FDCWD, folder, 0755, err);
    if (r >= 0)
        door->folder = MOVE(folder);
    return r;
}

int door_listen(Door *door, Error *err) {
    int r = door_make(door, err);
    if (r < 0 || door->listen_fd >= 0)
        return r;

    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s/" INIT_DOOR_SOCKET, door->folder);
    (void) unlink(address.sun_path);
    SCOPED(fd_release) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *) &address, sizeof address) < 0 || chmod(address.sun_path, 0666) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return error_add(err, -errno, "cannot create the sandbox's listener");
    door->listen_fd = fd_move(&fd);
    return 0;
}

void door_release(Door *door) {
    /* Wakes the clients that hold copies of it. */
    if (door->listen_fd >= 0)
        (void) shutdown(door->listen_fd, SHUT_RDWR);
    fd_release(&door->listen_fd);
    if (door->folder)
        (void) tree_remove(AT_FDCWD, door->folder, &(Error){0});
    free(MOVE(door->folder));
}
