/* Linked into a test build of darnd, whose calls and whose libraries' calls then arrive here. It counts the durable
 * steps of the daemon and its jobs in a shared file, and brings about one fault at the chosen step. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { OFF, KILL_DAEMON, KILL_JOB, FILL_DISK, FAIL_ONCE };

/* faults.py has the same layout. */
static struct { _Atomic int64_t mode, step, count, daemon; } * plan;

__attribute__((constructor)) static void plan_open(void) {
    const char *path = getenv("DARN_FAULTS");
    int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (fd < 0)
        return;
    plan = mmap(NULL, sizeof *plan, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

static bool disk_is_full(void) {
    bool full = plan && plan->mode == FILL_DISK && plan->count >= plan->step;
    if (full)
        errno = ENOSPC;
    return full;
}

static bool step_fails(void) {
    if (!plan || plan->mode == OFF || (plan->mode == KILL_JOB && getpid() == plan->daemon))
        return false;
    if (++plan->count != plan->step || plan->mode == FILL_DISK)
        return disk_is_full();
    if (plan->mode == KILL_DAEMON)
        kill((pid_t) plan->daemon, SIGKILL);
    if (plan->mode != FAIL_ONCE)
        raise(SIGKILL);
    errno = EIO;
    return true;
}

static bool write_fails(int fd) {
    struct stat status;
    struct statfs disk;
    return fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink > 0 &&
           fstatfs(fd, &disk) == 0 && disk.f_type != PROC_SUPER_MAGIC && disk_is_full();
}

int fsync(int fd) {
    return step_fails() ? -1 : (int) syscall(SYS_fsync, fd);
}

int fdatasync(int fd) {
    return step_fails() ? -1 : (int) syscall(SYS_fdatasync, fd);
}

/* Flushing the whole host's disk at every step would prove nothing to a test that only kills processes. */
int syncfs(int fd) {
    return step_fails() ? -1 : (int) syscall(SYS_fsync, fd);
}

int renameat2(int from_fd, const char *from, int to_fd, const char *to, unsigned flags) {
    return step_fails() ? -1 : (int) syscall(SYS_renameat2, from_fd, from, to_fd, to, flags);
}

ssize_t write(int fd, const void *data, size_t size) {
    return write_fails(fd) ? -1 : syscall(SYS_write, fd, data, size);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    return write_fails(fd) ? -1 : syscall(SYS_pwrite64, fd, data, size, offset);
}
