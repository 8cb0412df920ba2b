/* Process 1 of every sandbox. It is linked statically, so it needs nothing from the files around it. Nothing here but
 * the system call filter is a security boundary; the service ends a sandbox by killing this process. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "sandbox/init/init.h"
#include "sandbox/service/isolation/seccomp.h"

_Noreturn void fail(int status, const char *action, const char *subject) {
    dprintf(STDERR_FILENO, "darn: cannot %s '%s': %s\n", action, subject, strerror(errno));
    _exit(status);
}

static void keeper_start(const InitRequest *request, const int *fds) {
    handover_expect_keeper();
    pid_t keeper = fork();
    if (keeper == 0) {
        relay_forget();
        handover_forget();
        keeper_run(request, fds);
    }
    if (keeper > 0)
        return;
    dprintf(fds[INIT_FD_STDERR], "darn: cannot start the command: %s\n", strerror(errno));
    (void) send(fds[INIT_FD_CHANNEL], &(unsigned char){STATUS_OUR_FAILURE}, 1, MSG_NOSIGNAL);
}

static bool request_receive(InitRequest *ret_request, int *ret_fds) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(INIT_FD_COUNT * sizeof(int))];
    struct iovec part = {ret_request, sizeof *ret_request};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control};

    message.msg_controllen = sizeof control;
    if (TEMP_FAILURE_RETRY(recvmsg(STDIN_FILENO, &message, MSG_CMSG_CLOEXEC)) != sizeof *ret_request)
        return false;
    if (ret_request->handover)
        return true;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_len != CMSG_LEN(INIT_FD_COUNT * sizeof(int)))
        return false;
    memcpy(ret_fds, CMSG_DATA(header), INIT_FD_COUNT * sizeof(int));
    return true;
}

int main(int count, char **words) {
    if (count > 1) {
        helper_run(words + 1);
        return service_main(count, words);
    }

    int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null_fd < 0 || prctl(PR_SET_DUMPABLE, 0) < 0 || syscall_filter_receive(STDIN_FILENO) < 0)
        fail(STATUS_OUR_FAILURE, "start", INIT_PATH);
    dup2(null_fd, STDOUT_FILENO);
    dup2(null_fd, STDERR_FILENO);
    close(null_fd);
    umask(022);
    signal(SIGCHLD, SIG_IGN); /* The kernel then reaps for us. */
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    sigprocmask(SIG_BLOCK, &broken_pipe, NULL);
    if (write(STDIN_FILENO, "", 1) != 1)
        return STATUS_OUR_FAILURE;

    InitRequest request;
    for (int fds[INIT_FD_COUNT]; request_receive(&request, fds); relay_run(STDIN_FILENO)) {
        if (request.handover) {
            handover_serve(request.handover);
            continue;
        }
        if (request.proxy_port && !relay_open((uint16_t) request.proxy_port))
            dprintf(fds[INIT_FD_STDERR], "darn: no network: cannot listen on port %u: %s\n", request.proxy_port,
                    strerror(errno));
        if (request.proxy_port && request.kill_leftovers && !names_open())
            dprintf(fds[INIT_FD_STDERR], "darn: no names: cannot listen on " SANDBOX_NAME_SERVER ": %s\n",
                    strerror(errno));
        keeper_start(&request, fds);
        for (int i = 0; i < INIT_FD_COUNT; i++)
            close(fds[i]);
    }
    return 0;
}
