/* Preloaded into programs under runsc. Debian 12's gVisor refuses the flag AT_NO_AUTOMOUNT, which ls and stat pass, and
 * which means nothing where there are no automounts. It names no version of the C library, so any can load it. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *ret_status) {
    return (int) syscall(SYS_statx, dir_fd, path, flags & ~AT_NO_AUTOMOUNT, mask, ret_status);
}
