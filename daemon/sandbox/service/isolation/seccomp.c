#include "sandbox/service/isolation/seccomp.h"

#include <linux/btrfs.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/fs.h"

/* Kernel interfaces that builds and tests do without, and that no namespace confines or that are often exploited. */
static const char forbidden_calls[] =
    "acct add_key bpf delete_module finit_module fsconfig fsmount fsopen fspick init_module kexec_file_load kexec_load "
    "keyctl mount mount_setattr move_mount open_by_handle_at open_tree perf_event_open pivot_root quotactl quotactl_fd "
    "request_key setns swapoff swapon syslog umount umount2 userfaultfd";

/* Programs fall back on older calls when these are missing. A filter cannot see their arguments. */
static const char missing_calls[] = "clone3 io_uring_enter io_uring_register io_uring_setup";

/* No quota covers a subvolume that a command makes, and a read-only one could not be cleared. TIOCSTI and TIOCLINUX
 * type into a terminal. */
static const unsigned long forbidden_ioctls[] = {
    BTRFS_IOC_SUBVOL_CREATE,
    BTRFS_IOC_SUBVOL_CREATE_V2,
    BTRFS_IOC_SNAP_CREATE,
    BTRFS_IOC_SNAP_CREATE_V2,
    BTRFS_IOC_SNAP_DESTROY,
    BTRFS_IOC_SNAP_DESTROY_V2,
    BTRFS_IOC_SUBVOL_SETFLAGS,
    BTRFS_IOC_SET_RECEIVED_SUBVOL,
    TIOCSTI,
    TIOCLINUX,
};

/* The other ABIs that a kernel of each kind runs. A call through any that is not listed kills its process. */
static const uint32_t companions[][2] = {
    {SCMP_ARCH_X86_64, SCMP_ARCH_X86},
    {SCMP_ARCH_X86_64, SCMP_ARCH_X32},
    {SCMP_ARCH_AARCH64, SCMP_ARCH_ARM},
};

static struct sock_filter program[1024];
static ssize_t program_size; /* In bytes, or a negative errno. */

static int calls_refuse(scmp_filter_ctx filter, const char *list, int error) {
    SCOPED(strings_release) Strings calls = {0};
    strings_split(&calls, list, strlen(list), ' ');
    int r = 0;
    for (size_t i = 0; r >= 0 && i < calls.count; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(error), seccomp_syscall_resolve_name(calls.items[i]), 0);
    return r;
}

static int argument_refuse(scmp_filter_ctx filter, int call, unsigned argument, uint64_t mask, uint64_t value) {
    return seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), call, 1,
                            SCMP_CMP(argument, SCMP_CMP_MASKED_EQ, mask, value & mask));
}

static int rules_add(scmp_filter_ctx filter) {
    int r = seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    (void) seccomp_attr_set(filter, SCMP_FLTATR_CTL_OPTIMIZE, 2); /* A tree of comparisons, not a chain. */
    for (size_t i = 0; r >= 0 && i < COUNT_OF(companions); i++)
        if (companions[i][0] == seccomp_arch_native())
            r = seccomp_arch_add(filter, companions[i][1]);
    /* The low 16 bits name an ioctl. The rest hold a size that differs between ABIs, or are ignored. */
    for (size_t i = 0; r >= 0 && i < COUNT_OF(forbidden_ioctls); i++)
        r = argument_refuse(filter, SCMP_SYS(ioctl), 1, 0xffff, forbidden_ioctls[i]);

    unsigned clone_flags = seccomp_arch_native() == SCMP_ARCH_S390X ? 1 : 0;
    if (r < 0 || (r = argument_refuse(filter, SCMP_SYS(clone), clone_flags, CLONE_NEWUSER, CLONE_NEWUSER)) < 0 ||
        (r = argument_refuse(filter, SCMP_SYS(unshare), 0, CLONE_NEWUSER, CLONE_NEWUSER)) < 0 ||
        (r = argument_refuse(filter, SCMP_SYS(socket), 0, UINT32_MAX, AF_VSOCK)) < 0 ||
        (r = calls_refuse(filter, forbidden_calls, EPERM)) < 0)
        return r;
    return calls_refuse(filter, missing_calls, ENOSYS);
}

static void program_compile(void) {
    SCOPED(fd_release) int fd = memfd_create("filter", MFD_CLOEXEC);
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
    int r = fd < 0 || !filter ? -ENOMEM : rules_add(filter);
    if (r >= 0)
        r = seccomp_export_bpf(filter, fd);
    seccomp_release(filter);

    program_size = r < 0 ? r : pread(fd, program, sizeof program, 0);
    if (program_size == sizeof program)
        program_size = -E2BIG;
}

int syscall_filter_send(int control_fd) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, program_compile);
    if (program_size < 0)
        return (int) program_size;
    return send(control_fd, program, (size_t) program_size, MSG_NOSIGNAL) < 0 ? -errno : 0;
}
