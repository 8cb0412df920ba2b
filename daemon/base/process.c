#include "base/process.h"

#include <limits.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/redact.h"

#define LOG_LIMIT (256 * KIB)
/* execvpe() copies the pointers of a script's arguments onto the stack, and the kernel takes 6 MiB of arguments. */
#define CHILD_STACK (8 * MIB)

typedef struct Child {
    const Process *process;
    const int *stdio;
    char *const *env;
    pid_t parent;
    int report_fd;
} Child;

static bool env_overrides(const char *const *changes, const char *entry) {
    size_t length = strcspn(entry, "=");
    for (; changes && *changes; changes++)
        if (strcspn(*changes, "=") == length && strncmp(*changes, entry, length) == 0)
            return true;
    return false;
}

static void env_build(const char *const *changes, Strings *out) {
    for (char **entry = environ; entry && *entry; entry++)
        if (!env_overrides(changes, *entry))
            strings_add(out, *entry);
    for (; changes && *changes; changes++)
        if (strchr(*changes, '='))
            strings_add(out, *changes);
}

/* Runs in the parent's memory, so it allocates nothing, and ASan may not mark a frame that is never left. Returns only
 * on failure, with errno set. */
__attribute__((no_sanitize_address)) static void child_exec(const Process *process, const int stdio[3],
                                                            char *const *env, pid_t parent) {
    if (!process->outlive && (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent))
        return;
    if (setsid() < 0 || (process->directory && chdir(process->directory) < 0))
        return;
    if (process->prepare && process->prepare(process->userdata) < 0)
        return;

    int spare[3];
    for (int i = 0; i < 3; i++) {
        int source = stdio[i] >= 0 ? stdio[i] : open("/dev/null", O_RDWR | O_CLOEXEC);
        spare[i] = fcntl(source, F_DUPFD_CLOEXEC, 3);
    }
    for (int i = 0; i < 3; i++)
        if (dup2(spare[i], i) < 0)
            return;
    (void) close_range(3, UINT_MAX, CLOSE_RANGE_CLOEXEC);

    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        (void) signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvpe(process->argv[0], (char *const *) process->argv, env ? env : (char *const[]){NULL});
}

__attribute__((no_sanitize_address)) static int child_main(void *userdata) {
    const Child *child = userdata;

    child_exec(child->process, child->stdio, child->env, child->parent);
    int cause = errno;
    (void) fd_write_all(child->report_fd, &cause, sizeof cause);
    return 127;
}

/* As posix_spawn(), which has no way to tie the child to our life. Unlike fork() it copies no page tables. Returns the
 * child's id or a negative errno. */
static pid_t child_spawn(Child *child) {
    char *stack = mmap(NULL, CHILD_STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return -errno;

    /* No handler of ours may run in the child. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = clone(child_main, stack + CHILD_STACK, CLONE_VM | CLONE_VFORK | SIGCHLD, child);
    if (pid < 0)
        pid = -errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    (void) munmap(stack, CHILD_STACK);
    return pid;
}

static int start_fail(const Process *process, int code, Error *err) {
    return error_add(err, code, "cannot start '%s'%s%s", process->argv[0], process->directory ? " in " : "",
                     process->directory ? process->directory : "");
}

int process_exec(const Process *process, const int stdio[3], Error *err) {
    SCOPED(strings_release) Strings env = {0};

    env_build(process->env, &env);
    child_exec(process, stdio, env.items, getppid());
    return start_fail(process, -errno, err);
}

int process_start(const Process *process, const int stdio[3], pid_t *ret_pid, Error *err) {
    SCOPED(strings_release) Strings env = {0};
    env_build(process->env, &env);

    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return error_add(err, -errno, "cannot start '%s'", process->argv[0]);
    SCOPED(fd_release) int report_in = report[0], report_out = report[1];

    pid_t pid = child_spawn(&(Child){process, stdio, env.items, getpid(), report_out});
    if (pid < 0)
        return error_add(err, pid, "cannot start '%s'", process->argv[0]);

    int cause = 0;
    fd_release(&report_out);
    if (TEMP_FAILURE_RETRY(read(report_in, &cause, sizeof cause)) > 0) {
        (void) process_wait(pid);
        return start_fail(process, -cause, err);
    }
    *ret_pid = pid;
    return 0;
}

int process_wait(pid_t pid) {
    int status = 0;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return 127;
    return process_status(status);
}

/* Reads one chunk, and takes the descriptor out of the poll set at its end. */
static bool pipe_read(struct pollfd *pipe, Buffer *out) {
    char chunk[65536];
    ssize_t size = pipe->fd < 0 || !pipe->revents ? -1 : read(pipe->fd, chunk, sizeof chunk);

    if (size == 0)
        pipe->fd = -1;
    if (size > 0)
        buffer_append(out, chunk, (size_t) size);
    return size > 0;
}

/* What the child left running may hold the pipes open, so their end is not awaited. */
int process_collect(const ProcessRun *run, int end_fd, int output_fd, int log_fd, ProcessResult *result) {
    struct pollfd fds[] = {{end_fd, POLLIN, 0}, {output_fd, POLLIN, 0}, {log_fd, POLLIN, 0}};
    uint64_t deadline = run->timeout_usec ? monotonic_usec() + run->timeout_usec : UINT64_MAX;

    for (int reads_after_end = 0; reads_after_end < 32;) {
        uint64_t now = monotonic_usec();
        if (now >= deadline) {
            result->timed_out = reads_after_end == 0;
            break;
        }
        uint64_t wait_msec = (deadline - now) / USEC_PER_MSEC + 1;
        if (poll(fds, COUNT_OF(fds), wait_msec > INT_MAX ? INT_MAX : (int) wait_msec) < 0) {
            if (errno == EINTR)
                continue;
            return -errno;
        }
        bool more = pipe_read(&fds[1], &result->output);
        more = pipe_read(&fds[2], &result->log) || more;
        redact_keep_tail(&result->log, LOG_LIMIT);
        if (result->output.size > run->output_limit)
            return -EFBIG;
        if (fds[0].revents && !more)
            break;
        reads_after_end += fds[0].revents != 0;
    }
    return 0;
}

int process_pipe_open(int *ret_in, int *ret_out) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    *ret_in = ends[0];
    *ret_out = ends[1];
    return 0;
}

int process_input_open(const Buffer *input, int *ret_fd) {
    *ret_fd = memfd_create("input", MFD_CLOEXEC);
    int r = *ret_fd < 0 ? -errno : fd_write_all(*ret_fd, input->data, input->size);
    return r >= 0 && lseek(*ret_fd, 0, SEEK_SET) < 0 ? -errno : r;
}

/* Forks a watcher that kills the child's group when we die. It shares our locks, so whoever waits for one of them also
 * waits for that. Kill the watcher before closing *ret_fd. */
static int tether_start(pid_t child, pid_t *ret_watcher, int *ret_fd) {
    SCOPED(fd_release) int watched = -1;
    int r = process_pipe_open(&watched, ret_fd);
    if (r < 0)
        return r;

    *ret_watcher = fork();
    if (*ret_watcher != 0)
        return *ret_watcher < 0 ? -errno : 0;
    char byte = 0;
    (void) setsid();
    (void) close(*ret_fd);
    if (TEMP_FAILURE_RETRY(read(watched, &byte, 1)) == 0)
        (void) kill(-child, SIGKILL);
    _exit(0);
}

int process_run(const ProcessRun *run, ProcessResult *ret_result, Error *err) {
    SCOPED(fd_release) int input = -1, output_in = -1, output_out = -1, log_in = -1, log_out = -1;
    const char *name = run->process.argv[0];

    *ret_result = (ProcessResult){0};
    int r = process_pipe_open(&log_in, &log_out);
    if (r >= 0 && run->output_limit > 0)
        r = process_pipe_open(&output_in, &output_out);
    if (r >= 0 && run->input)
        r = process_input_open(run->input, &input);
    if (r < 0)
        return error_add(err, r, "cannot start '%s'", name);

    pid_t pid = 0;
    int output = run->output_fd ?: output_out >= 0 ? output_out : log_out;
    r = process_start(&run->process, (int[]){input, output, log_out}, &pid, err);
    if (r < 0)
        return r;
    fd_release(&output_out);
    fd_release(&log_out);

    SCOPED(fd_release) int pid_fd = pidfd_open(pid, 0);
    SCOPED(fd_release) int tether = -1;
    pid_t watcher = 0;
    r = pid_fd < 0 ? -errno : run->tether ? tether_start(pid, &watcher, &tether) : 0;
    if (r >= 0)
        r = process_collect(run, pid_fd, output_in, log_in, ret_result);
    if (r < 0 || ret_result->timed_out)
        (void) kill(-pid, SIGKILL);
    if (watcher > 0) {
        (void) kill(watcher, SIGKILL);
        (void) process_wait(watcher);
    }
    ret_result->status = process_wait(pid);
    return r < 0 ? error_add(err, r, "cannot read the output of '%s'", name) : 0;
}

void process_result_release(ProcessResult *result) {
    buffer_release(&result->output);
    buffer_release(&result->log);
}

char *process_sibling(const char *name) {
    char self[PATH_MAX] = "";
    if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return xstrdup(name);

    SCOPED(memory_release) char *folder = path_parent(self);
    SCOPED(memory_release) char *path = xformat("%s/%s", folder, name);
    return access(path, X_OK) == 0 ? MOVE(path) : xstrdup(name);
}
