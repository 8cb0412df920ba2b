#include "base/confine/keeper.h"

#include <signal.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"

#define GRACE_MSEC 5000
#define TIMEOUT_MSEC 30000
#define TAG_PREFIX "darn-command-"

/* The one message from a keeper to its caller. */
typedef struct Ending {
    int status;
    bool keeper_stays;
    Error error; /* Why the command did not start. */
} Ending;

typedef struct Keeper {
    const Process *process;
    const Confinement *confinement;
    const char *tag;
    int stdio[3];
    int lock_fd, caller_fd, signal_fd;
    int user_ns_fd, mount_ns_fd, mounts_fd;
    pid_t command; /* 0 once reaped. */
    Ending ending;
} Keeper;

/* False once no child is left. */
static bool children_reap(Keeper *keeper) {
    int status = 0;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0)
        if (pid == keeper->command) {
            keeper->command = 0;
            keeper->ending.status = process_status(status);
        }
    return pid == 0;
}

/* Only we reap them, so their ids cannot pass to others meanwhile. Their groups lie in the command's sessions. */
static int children_signal(int number, Error *err) {
    SCOPED(buffer_release) Buffer list = {0};
    SCOPED(strings_release) Strings children = {0};

    int r = file_read(AT_FDCWD, "/proc/thread-self/children", 64 * MIB, &list, err);
    strings_split(&children, list.data, list.size, ' ');
    FOR_EACH_STRING (child, &children) {
        pid_t pid = (pid_t) strtol(child, NULL, 10), group = getpgid(pid);
        (void) kill(group > 1 && group != getpgrp() ? -group : pid, number);
    }
    return r;
}

/* The next signal, or 0. */
static unsigned signal_take(const Keeper *keeper, int timeout_msec) {
    struct signalfd_siginfo info;
    return fd_is_ready(keeper->signal_fd, POLLIN, timeout_msec) && read(keeper->signal_fd, &info, sizeof info) > 0
               ? info.ssi_signo
               : 0;
}

/* The children of each one that dies become ours, so the kernel says when the last is gone. */
static void children_end(Keeper *keeper, uint64_t grace_usec) {
    uint64_t deadline = monotonic_usec() + grace_usec;

    if (grace_usec > 0)
        (void) children_signal(SIGTERM, IGNORE_ERROR("it worked when the keeper started"));
    while (children_reap(keeper)) {
        if (monotonic_usec() >= deadline)
            (void) children_signal(SIGKILL, IGNORE_ERROR("it worked when the keeper started"));
        (void) signal_take(keeper, 50);
    }
}

/* Sends an empty Error to be given its ids, and a real one if it gets no further. */
static _Noreturn void command_main(const Keeper *keeper, int parent_fd) {
    Error err = {0};
    char go = 0;

    if (confine_unshare(&err) >= 0) {
        if (send(parent_fd, &err, sizeof err, MSG_NOSIGNAL) < 0 || recv(parent_fd, &go, 1, 0) != 1)
            _exit(127);
        if (confine_cover(keeper->confinement, keeper->tag, &err) >= 0)
            (void) process_exec(keeper->process, keeper->stdio, &err);
    }
    (void) send(parent_fd, &err, sizeof err, MSG_NOSIGNAL);
    _exit(127);
}

static int proc_open(pid_t pid, const char *name) {
    SCOPED(memory_release) char *path = xformat("/proc/%d/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static int command_start(Keeper *keeper, Error *err) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_add(err, -errno, "cannot create a socket");
    SCOPED(fd_release) int ours = ends[0], theirs = ends[1];

    keeper->command = fork();
    if (keeper->command < 0)
        return error_add(err, -errno, "cannot fork");
    if (keeper->command == 0) {
        fd_release(&ours);
        command_main(keeper, theirs);
    }
    fd_release(&theirs);
    if (recv(ours, err, sizeof *err, 0) <= 0)
        return error_set(err, -ESRCH, "it died before it was confined");
    if (err->code < 0 || confine_map_ids(keeper->command, err) < 0)
        return err->code;

    keeper->user_ns_fd = proc_open(keeper->command, "ns/user");
    keeper->mount_ns_fd = proc_open(keeper->command, "ns/mnt");
    keeper->mounts_fd = proc_open(keeper->command, "mountinfo");
    if (keeper->user_ns_fd < 0 || keeper->mount_ns_fd < 0 || keeper->mounts_fd < 0 ||
        send(ours, "", 1, MSG_NOSIGNAL) < 0)
        return error_add(err, -errno, "cannot watch its namespaces");
    (void) recv(ours, err, sizeof *err, 0);
    return err->code;
}

/* Leaves the caller's session, and takes its lock on the lock file before it lets go of the caller's locks. */
static int keeper_detach(Keeper *keeper, Error *err) {
    int kept[] = {keeper->lock_fd, keeper->caller_fd, keeper->stdio[0], keeper->stdio[1]};
    SCOPED(strings_release) Strings open_fds = {0};
    sigset_t signals;

    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    (void) signal(SIGCHLD, SIG_DFL);
    (void) prctl(PR_SET_NAME, "darn-keeper");
    if (setsid() < 0 || chdir("/") < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        (keeper->lock_fd >= 0 && fcntl(keeper->lock_fd, F_SETLK, &(struct flock){.l_type = F_RDLCK}) < 0))
        return error_add(err, -errno, "cannot keep track of its processes");

    int r = directory_list(AT_FDCWD, "/proc/self/fd", &open_fds, err);
    FOR_EACH_STRING (name, &open_fds) {
        int fd = (int) strtol(name, NULL, 10);
        bool is_kept = false;
        for (size_t i = 0; i < COUNT_OF(kept); i++)
            is_kept = is_kept || kept[i] == fd;
        if (!is_kept)
            (void) close(fd);
    }
    keeper->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    if (r >= 0 && keeper->signal_fd < 0)
        return error_add(err, -errno, "cannot watch for signals");
    /* A kernel that lists no children must fail now, not when they are to be killed. */
    return r < 0 ? r : children_signal(0, err);
}

static bool covers_renew(const Keeper *keeper) {
    pid_t pid = fork();
    if (pid == 0)
        _exit(confine_renew(keeper->confinement, keeper->user_ns_fd, keeper->mount_ns_fd,
                            IGNORE_ERROR("the exit status tells")) < 0);
    return pid > 0 && process_wait(pid) == 0;
}

static void ending_send(Keeper *keeper, bool keeper_stays) {
    keeper->ending.keeper_stays = keeper_stays;
    if (keeper->caller_fd >= 0)
        (void) send(keeper->caller_fd, &keeper->ending, sizeof keeper->ending, MSG_NOSIGNAL);
    fd_release(&keeper->caller_fd);
}

/* Returns when whatever is left must be killed. */
static void keeper_watch(Keeper *keeper) {
    while (children_reap(keeper)) {
        if (keeper->command == 0 && (keeper->ending.status != 0 || keeper->lock_fd < 0))
            return;
        if (keeper->command == 0)
            ending_send(keeper, true);

        struct pollfd fds[] = {
            {keeper->caller_fd, POLLIN, 0}, {keeper->mounts_fd, POLLPRI, 0}, {keeper->signal_fd, POLLIN, 0}};
        if (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) < 0 || fds[0].revents ||
            (fds[1].revents && !covers_renew(keeper)))
            return;
        if (signal_take(keeper, 0) == SIGTERM)
            children_end(keeper, keeper->command == 0 ? GRACE_MSEC * USEC_PER_MSEC : 0);
    }
}

static _Noreturn void keeper_main(Keeper *keeper) {
    int r = keeper_detach(keeper, &keeper->ending.error);
    if (r >= 0)
        r = command_start(keeper, &keeper->ending.error);
    fd_release(&keeper->stdio[0]);
    fd_release(&keeper->stdio[1]);
    if (r >= 0)
        keeper_watch(keeper);
    children_end(keeper, 0);
    ending_send(keeper, false);
    _exit(0);
}

/* Kills those of the processes whose mounts bear the tag, and adds the others to 'cleared'. Returns whether to look
 * again: one that was killed, or that ended before it was seen, may have left a child. */
static bool tagged_kill(const Strings *pids, const char *tag, Strings *cleared) {
    SCOPED(memory_release) char *mark = xformat(" - tmpfs %s ", tag);
    bool again = false;

    FOR_EACH_STRING (name, pids) {
        SCOPED(memory_release) char *path = xformat("/proc/%s/mountinfo", name);
        SCOPED(buffer_release) Buffer mounts = {0};
        /* Opened first, so that an id that is used again is not hit. */
        SCOPED(fd_release) int fd = pidfd_open((pid_t) strtol(name, NULL, 10), 0);
        bool seen = fd >= 0 && file_read(AT_FDCWD, path, 64 * MIB, &mounts, IGNORE_ERROR("the process has ended")) >= 0;
        bool tagged = seen && strstr(buffer_text(&mounts), mark);
        again = again || tagged || !seen;
        if (!tagged)
            strings_add(cleared, name);
        else if (pidfd_send_signal(fd, SIGKILL, NULL, 0) == 0)
            (void) fd_is_ready(fd, POLLIN, 100);
    }
    return again;
}

static int tagged_end(const char *tag, Error *err) {
    SCOPED(strings_release) Strings cleared = {0};

    for (uint64_t deadline = monotonic_usec() + TIMEOUT_MSEC * USEC_PER_MSEC; monotonic_usec() < deadline;) {
        SCOPED(strings_release) Strings pids = {0};
        strings_sort(&cleared);
        int r = directory_list(AT_FDCWD, "/proc", &pids, err);
        strings_subtract(&pids, &cleared);
        if (r < 0 || !tagged_kill(&pids, tag, &cleared))
            return r;
    }
    return error_set(err, -EAGAIN, "one of its processes will not die");
}

/* Gives a new lock file its tag. No process outlives a loss of power, so that is not synced. */
static int lock_file_open(const char *lock_file, int *ret_fd, Buffer *out_tag, Error *err) {
    unsigned char random[16];

    *ret_fd = lock_file ? open(lock_file, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600) : -1;
    int r = !lock_file ? 0 : *ret_fd < 0 ? -errno : fd_read_all(*ret_fd, KIB, out_tag);
    if (r >= 0 && out_tag->size == 0) {
        if (getrandom(random, sizeof random, 0) < 0)
            return error_add(err, -errno, "cannot get random bytes");
        SCOPED(memory_release) char *hex = text_hex(random, sizeof random);
        buffer_printf(out_tag, TAG_PREFIX "%s", hex);
        r = lock_file ? fd_write_all(*ret_fd, out_tag->data, out_tag->size) : 0;
    }
    return r < 0 ? error_add(err, r, "cannot write '%s'", lock_file) : 0;
}

int keeper_run(const ProcessRun *run, const Confinement *confinement, const char *lock_file, ProcessResult *ret_result,
               Error *err) {
    SCOPED(fd_release) int lock_fd = -1, input = -1, log_in = -1, log_out = -1;
    SCOPED(buffer_release) Buffer tag = {0};
    int ends[2];

    *ret_result = (ProcessResult){0};
    int r = lock_file_open(lock_file, &lock_fd, &tag, err);
    if (r >= 0)
        r = process_pipe_open(&log_in, &log_out);
    if (r >= 0 && run->input)
        r = process_input_open(run->input, &input);
    if (r < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_add(err, r < 0 ? r : -errno, "cannot start '%s'", run->process.argv[0]);
    SCOPED(fd_release) int ours = ends[0], theirs = ends[1];

    pid_t pid = fork();
    if (pid < 0)
        return error_add(err, -errno, "cannot start '%s'", run->process.argv[0]);
    if (pid == 0)
        keeper_main(&(Keeper){.process = &run->process,
                              .confinement = confinement,
                              .tag = tag.data,
                              .stdio = {input, log_out, log_out},
                              .lock_fd = lock_fd,
                              .caller_fd = theirs});
    fd_release(&theirs);
    fd_release(&log_out);

    Ending ending = {0};
    r = process_collect(run, ours, -1, log_in, ret_result);
    (void) shutdown(ours, SHUT_WR);
    if (!fd_is_ready(ours, POLLIN, TIMEOUT_MSEC))
        return error_set(err, -EAGAIN, "one of its processes will not die");
    bool told = recv(ours, &ending, sizeof ending, 0) == (ssize_t) sizeof ending;
    if (!ending.keeper_stays)
        (void) process_wait(pid);
    if (!told)
        return tagged_end(tag.data, err) ?: error_set(err, -EINTR, "the process that watched it was killed");
    if (ending.error.code < 0)
        return error_set(err, ending.error.code, "%s", ending.error.message);
    ret_result->status = ending.status;
    return r < 0 ? error_add(err, r, "cannot read the output of '%s'", run->process.argv[0]) : 0;
}

/* One of the keepers that hold the lock file, or 0. */
static pid_t keeper_find(int lock_fd) {
    struct flock lock = {.l_type = F_WRLCK};
    return fcntl(lock_fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_pid : 0;
}

bool keeper_is_running(const char *lock_file) {
    SCOPED(fd_release) int fd = open(lock_file, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && keeper_find(fd) != 0;
}

int keeper_stop_all(const char *lock_file, Error *err) {
    SCOPED(fd_release) int lock_fd = open(lock_file, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    SCOPED(buffer_release) Buffer tag = {0};

    int r = lock_fd < 0 ? -errno : fd_read_all(lock_fd, KIB, &tag);
    if (r < 0)
        return r == -ENOENT ? 0 : error_add(err, r, "cannot read '%s'", lock_file);
    for (pid_t pid; (pid = keeper_find(lock_fd)) > 0;) {
        SCOPED(fd_release) int fd = pidfd_open(pid, 0);
        if (fd < 0 && errno != ESRCH)
            return error_add(err, -errno, "cannot watch process %d", pid);
        if (keeper_find(lock_fd) != pid)
            continue;
        (void) pidfd_send_signal(fd, SIGTERM, NULL, 0);
        (void) pidfd_send_signal(fd, SIGCONT, NULL, 0);
        if (!fd_is_ready(fd, POLLIN, TIMEOUT_MSEC))
            return error_set(err, -EAGAIN, "a child of process %d will not die", pid);
    }
    return text_after(buffer_text(&tag), TAG_PREFIX) ? tagged_end(tag.data, err) : 0;
}

int keeper_probe(Error *err) {
    SCOPED(confinement_release) Confinement confinement = {0};
    SCOPED(process_result_release) ProcessResult result = {0};
    ProcessRun run = {.process.argv = (const char *[]){"/bin/sh", "-c", ":", NULL}, .timeout_usec = USEC_PER_MINUTE};

    confinement_add(&confinement, COVER_HIDE, "/proc");
    int r = keeper_run(&run, &confinement, NULL, &result, err);
    if (r >= 0 && result.status != 0)
        return error_set(err, -ENOEXEC, "a confined shell ended with status %d", result.status);
    return r;
}
