#include "cli/job.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/signalfd.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"
#include "cli/command.h"

#define LINE_LIMIT (512 * MIB)
#define TICK_MSEC 100

typedef struct RunningJob {
    const JobWatcher *watcher;
    pid_t pid;
    int output_fd, signal_fd;
    Buffer pending;
    json_t *last; /* The result or the error. */
    unsigned interruptions;
} RunningJob;

static void running_job_release(RunningJob *job) {
    fd_release(&job->output_fd);
    fd_release(&job->signal_fd);
    buffer_release(&job->pending);
    json_release(&job->last);
}

static int job_start(RunningJob *job, const json_t *spec, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(fd_release) int input = memfd_create("job", MFD_CLOEXEC);
    int ends[2];

    json_append_line(&text, spec);
    if (input < 0 || fd_write_all(input, text.data, text.size) < 0 || lseek(input, 0, SEEK_SET) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return error_add(err, -errno, "cannot start darnd");
    job->output_fd = ends[0];
    SCOPED(fd_release) int output = ends[1];

    SCOPED(memory_release) char *program = process_sibling("darnd");
    Process process = {.argv = (const char *[]){program, "--job", NULL}};
    return process_start(&process, (int[]){input, output, STDERR_FILENO}, &job->pid, err);
}

static int line_take(RunningJob *job, const char *line, size_t size, Error *err) {
    SCOPED(json_release) json_t *event = NULL;

    int r = json_parse(line, size, &event, err);
    if (r < 0)
        return error_add(err, r, "cannot understand darnd");
    const char *name = json_get_label(event, "event");
    if (text_equal(name, "result") || text_equal(name, "error")) {
        json_release(&job->last);
        job->last = MOVE(event);
    } else if (job->watcher->on_event) {
        job->watcher->on_event(job->watcher->userdata, event);
    }
    return 0;
}

/* Returns 0 at the end of the job's output, and 1 before it. */
static int output_read(RunningJob *job, Error *err) {
    char chunk[65536];
    ssize_t size = TEMP_FAILURE_RETRY(read(job->output_fd, chunk, sizeof chunk));
    if (size <= 0)
        return size == 0 ? 0 : error_add(err, -errno, "cannot read from darnd");

    size_t searched = job->pending.size, taken = 0;
    buffer_append(&job->pending, chunk, (size_t) size);
    for (char *end; (end = memchr(job->pending.data + searched, '\n', job->pending.size - searched));) {
        searched = (size_t) (end - job->pending.data) + 1;
        int r = line_take(job, job->pending.data + taken, searched - taken, err);
        if (r < 0)
            return r;
        taken = searched;
    }
    if (taken > 0)
        buffer_consume(&job->pending, taken);
    return job->pending.size > LINE_LIMIT ? error_set(err, -EFBIG, "darnd's report is larger than 512 MiB") : 1;
}

static void signal_forward(RunningJob *job) {
    struct signalfd_siginfo info;

    if (read(job->signal_fd, &info, sizeof info) == sizeof info && !job->watcher->uninterruptible)
        (void) kill(job->pid, job->interruptions++ == 0 ? SIGTERM : SIGKILL);
}

static int job_follow(RunningJob *job, Error *err) {
    const JobWatcher *watcher = job->watcher;
    uint64_t next_tick = 0;

    for (;;) {
        struct pollfd fds[] = {{job->output_fd, POLLIN, 0}, {job->signal_fd, POLLIN, 0}};
        if (poll(fds, COUNT_OF(fds), watcher->on_tick ? TICK_MSEC : -1) < 0 && errno != EINTR)
            return error_add(err, -errno, "cannot wait for darnd");
        if (fds[1].revents)
            signal_forward(job);
        int r = fds[0].revents ? output_read(job, err) : 1;
        if (r <= 0)
            return r;
        if (watcher->on_tick && monotonic_usec() >= next_tick) {
            next_tick = monotonic_usec() + TICK_MSEC * USEC_PER_MSEC;
            watcher->on_tick(watcher->userdata);
        }
    }
}

static int job_supervise(RunningJob *job, const json_t *spec, json_t **ret_result, Error *err) {
    int r = job_start(job, spec, err);
    if (r < 0)
        return r;
    r = job_follow(job, err);
    if (r < 0)
        (void) kill(job->pid, SIGKILL);
    int status = process_wait(job->pid);
    if (r < 0)
        return r;
    if (job->interruptions > 0)
        return error_set(err, -EINTR, "interrupted");
    if (text_equal(json_get_text(job->last, "event"), "error"))
        return error_set(err, command_error_for(json_get_int(job->last, "exit")), "%s",
                         json_get_label(job->last, "message"));
    if (!job->last)
        return error_set(err, -EIO, "darnd ended with status %d and no result", status);
    json_object_del(job->last, "event");
    *ret_result = MOVE(job->last);
    return 0;
}

/* A blocked signal is queued even if it is ignored, so SIGHUP is left alone under nohup. */
static void stop_signals(sigset_t *ret_set) {
    struct sigaction hangup = {0};

    sigemptyset(ret_set);
    sigaddset(ret_set, SIGINT);
    sigaddset(ret_set, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(ret_set, SIGHUP);
}

int job_run(const char *name, const char *state, json_t *spec, const JobWatcher *watcher, json_t **ret_result,
            Error *err) {
    static const JobWatcher nobody = {0};
    SCOPED(running_job_release) RunningJob job = {.watcher = watcher ? watcher : &nobody, .output_fd = -1};
    sigset_t stops, before;

    json_set_text(spec, "job", name);
    json_set_text(spec, "state", state);
    stop_signals(&stops);
    job.signal_fd = signalfd(-1, &stops, SFD_CLOEXEC | SFD_NONBLOCK);
    if (job.signal_fd < 0)
        return error_add(err, -errno, "cannot watch for signals");

    sigprocmask(SIG_BLOCK, &stops, &before);
    int r = job_supervise(&job, spec, ret_result, err);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return r;
}
