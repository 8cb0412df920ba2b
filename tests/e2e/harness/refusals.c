/* Linked into a test build of darn-sandboxd. It stands in for a btrfs that has room but answers ENOSPC, which no test
 * can bring about at will. A file's or folder's name says which call is refused. */
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_named(int fd, const char *name) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    const char *slash = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '/') : NULL;
    return slash && strcmp(slash + 1, name) == 0;
}

static int refuse(void) {
    errno = ENOSPC;
    return -1;
}

/* The second piece of the file is written only in part, and its rest is refused. */
ssize_t write(int fd, const void *data, size_t size) {
    static atomic_int calls;
    int call = is_named(fd, "refuse-write") ? ++calls : 0;
    if (call == 3 || is_named(fd, "refuse-always"))
        return refuse();
    return syscall(SYS_write, fd, data, call == 2 ? size / 2 : size);
}

/* Every other call, so that each file or folder of the name is refused once. */
int fchown(int fd, uid_t owner, gid_t group) {
    static atomic_int calls;
    return is_named(fd, "refuse-fchown") && ++calls % 2 == 1 ? refuse() : (int) syscall(SYS_fchown, fd, owner, group);
}

int futimens(int fd, const struct timespec times[2]) {
    static atomic_int calls;
    return is_named(fd, "refuse-futimens") && ++calls == 1 ? refuse()
                                                           : (int) syscall(SYS_utimensat, fd, NULL, times, 0);
}
