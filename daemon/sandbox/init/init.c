/* Process 1 of every sandbox. It is linked statically, so it needs nothing from the files around it.
 *
 * Each command gets a keeper: a process that adopts the command's orphans, and so can kill one command's whole tree
 * while others go on. Nothing here is a security boundary; the service ends a sandbox by killing this process. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sandbox/init/protocol.h"

enum { STATUS_OUR_FAILURE = 125, STATUS_CANNOT_RUN = 126, STATUS_NOT_FOUND = 127 };

static _Noreturn void fail(int status, const char *action, const char *subject) {
    dprintf(STDERR_FILENO, "darn: cannot %s '%s': %s\n", action, subject, strerror(errno));
    _exit(status);
}

static char **words_take(char **cursor, uint32_t count) {
    char **words = calloc((size_t) count + 1, sizeof *words);
    if (!words)
        fail(STATUS_OUR_FAILURE, "read", "the command");
    for (uint32_t i = 0; i < count; i++, *cursor += strlen(*cursor) + 1)
        words[i] = *cursor;
    return words;
}

static _Noreturn void command_exec(const InitRequest *request, const int *fds) {
    for (int i = INIT_FD_STDIN; i <= INIT_FD_STDERR; i++)
        dup2(fds[i], i);

    struct stat status;
    char *directory = fstat(fds[INIT_FD_WORDS], &status) < 0
                          ? MAP_FAILED
                          : mmap(NULL, (size_t) status.st_size, PROT_READ, MAP_PRIVATE, fds[INIT_FD_WORDS], 0);
    if (directory == MAP_FAILED)
        fail(STATUS_OUR_FAILURE, "read", "the command");
    char *cursor = directory + strlen(directory) + 1;
    char **argv = words_take(&cursor, request->argument_count);
    environ = words_take(&cursor, request->variable_count);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (setsid() < 0 || setgroups(0, NULL) < 0 || setgid(request->id) < 0 || setuid(request->id) < 0)
        fail(STATUS_OUR_FAILURE, "change user for", argv[0]);
    if (chdir(directory) < 0)
        fail(STATUS_CANNOT_RUN, "enter", directory);
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): the service sends no empty command. */
    execvp(argv[0], argv);
    fail(errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN, "run", argv[0]);
}

static pid_t parent_of(pid_t pid) {
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    const char *name_end = read(fd, line, sizeof line - 1) > 0 ? strrchr(line, ')') : NULL;
    close(fd);
    return name_end ? atoi(name_end + strlen(") S ")) : 0;
}

/* Each round's victims hand their children to us for the next. */
static void descendants_kill(void) {
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG | __WALL)) >= 0;) {
        if (reaped > 0)
            continue;
        DIR *processes = opendir("/proc");
        if (!processes)
            _exit(STATUS_OUR_FAILURE);
        bool killed = false;
        for (struct dirent *entry; (entry = readdir(processes));) {
            pid_t pid = atoi(entry->d_name);
            if (pid > 1 && parent_of(pid) == getpid())
                killed |= kill(pid, SIGKILL) == 0;
        }
        closedir(processes);
        if (killed)
            waitpid(-1, NULL, __WALL);
    }
}

/* Returns the command's status, or -1 if the service asks for its end first. */
static int command_wait(pid_t command, int signal_fd, int channel) {
    for (;;) {
        struct pollfd fds[] = {{signal_fd, POLLIN, 0}, {channel, POLLIN, 0}};
        struct signalfd_siginfo info;
        if (poll(fds, 2, -1) < 0)
            continue;
        if (fds[1].revents || read(signal_fd, &info, sizeof info) < 0)
            return -1;
        int status;
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == command)
                return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    }
}

/* What the command left in the background would otherwise die of SIGPIPE at its next line of output. */
static void output_discard(const int *fds) {
    struct pollfd pipes[] = {{fds[INIT_FD_STDOUT_READER], POLLIN, 0}, {fds[INIT_FD_STDERR_READER], POLLIN, 0}};
    char chunk[4096];

    signal(SIGCHLD, SIG_IGN);
    while (read(fds[INIT_FD_CHANNEL], chunk, sizeof chunk) > 0)
        continue;
    while ((pipes[0].fd >= 0 || pipes[1].fd >= 0) && poll(pipes, 2, -1) > 0)
        for (int i = 0; i < 2; i++)
            if (pipes[i].revents && read(pipes[i].fd, chunk, sizeof chunk) == 0)
                pipes[i].fd = -1;
}

static _Noreturn void keeper_run(const InitRequest *request, const int *fds) {
    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &children, NULL);
    dup2(fds[INIT_FD_STDIN], STDIN_FILENO);

    int signal_fd = signalfd(-1, &children, SFD_CLOEXEC);
    pid_t command = signal_fd < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ? -1 : fork();
    if (command == 0)
        command_exec(request, fds);
    if (command < 0)
        dprintf(fds[INIT_FD_STDERR], "darn: cannot start the command: %s\n", strerror(errno));
    close(fds[INIT_FD_STDOUT]);
    close(fds[INIT_FD_STDERR]);

    int status = command < 0 ? STATUS_OUR_FAILURE : command_wait(command, signal_fd, fds[INIT_FD_CHANNEL]);
    if (status < 0 || request->kill_leftovers)
        descendants_kill();
    unsigned char answer = (unsigned char) (status < 0 ? 128 + SIGKILL : status);
    if (send(fds[INIT_FD_CHANNEL], &answer, 1, MSG_NOSIGNAL) == 1)
        output_discard(fds);
    _exit(0);
}

static bool request_receive(InitRequest *ret_request, int *ret_fds) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(INIT_FD_COUNT * sizeof(int))];
    struct iovec part = {ret_request, sizeof *ret_request};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control};

    message.msg_controllen = sizeof control;
    if (TEMP_FAILURE_RETRY(recvmsg(STDIN_FILENO, &message, MSG_CMSG_CLOEXEC)) != sizeof *ret_request)
        return false;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (!header || header->cmsg_len != CMSG_LEN(INIT_FD_COUNT * sizeof(int)))
        return false;
    memcpy(ret_fds, CMSG_DATA(header), INIT_FD_COUNT * sizeof(int));
    return true;
}

int main(void) {
    int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null_fd < 0 || prctl(PR_SET_DUMPABLE, 0) < 0)
        fail(STATUS_OUR_FAILURE, "start", INIT_PATH);
    dup2(null_fd, STDOUT_FILENO);
    dup2(null_fd, STDERR_FILENO);
    close(null_fd);
    umask(022);
    signal(SIGCHLD, SIG_IGN); /* The kernel then reaps for us. */
    if (write(STDIN_FILENO, "", 1) != 1)
        return STATUS_OUR_FAILURE;

    InitRequest request;
    for (int fds[INIT_FD_COUNT]; request_receive(&request, fds);) {
        if (fork() == 0)
            keeper_run(&request, fds);
        for (int i = 0; i < INIT_FD_COUNT; i++)
            close(fds[i]);
    }
    return 0;
}
