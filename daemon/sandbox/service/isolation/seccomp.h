/* The system call filter. The service compiles it once, and process 1 of each sandbox loads it for all that follow. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>

/* Queues the filter as one packet on a new control socket. Returns 0 or a negative errno. Safe from threads. */
int syscall_filter_send(int control_fd);

/* For process 1, before it says that it is ready. Returns 0, or -1 with errno set. */
static inline int syscall_filter_receive(int control_fd) {
    struct sock_filter code[1024];
    ssize_t size = recv(control_fd, code, sizeof code, 0);
    struct sock_fprog program = {(unsigned short) ((size_t) size / sizeof *code), code};
    if (size < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}
