#include "incident/core/runner.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/text.h"

#define LINE_LIMIT (256 * MIB)

struct Runner {
    JobListener listener;
    pid_t pid; /* 0 once reaped. */
    int pid_fd, output_fd;
    sd_event_source *on_output, *on_exit, *on_deadline;
    Buffer pending;
    json_t *last; /* The "result" or "error" line. */
    const char *killed_for;
};

static void line_handle(Runner *runner, const char *line, size_t size) {
    SCOPED(json_release) json_t *event = NULL;
    if (json_parse(line, size, &event, IGNORE_ERROR("a line that is not JSON is no event")) < 0)
        return;

    const char *name = json_get_label(event, "event");
    if (text_equal(name, "result") || text_equal(name, "error")) {
        json_decref(runner->last);
        runner->last = MOVE(event);
    } else if (runner->listener.event)
        runner->listener.event(runner->listener.userdata, name, event);
}

/* Returns false when there is nothing more to read for now. */
static bool output_read(Runner *runner) {
    char chunk[65536];
    ssize_t size = read(runner->output_fd, chunk, sizeof chunk);
    if (size == 0)
        (void) sd_event_source_set_enabled(runner->on_output, SD_EVENT_OFF);
    if (size <= 0)
        return false;

    Buffer *pending = &runner->pending;
    size_t start = 0, from = pending->size;
    buffer_append(pending, chunk, (size_t) size);
    for (const char *end; (end = memchr(pending->data + from, '\n', pending->size - from)); start = from) {
        from = (size_t) (end - pending->data) + 1;
        line_handle(runner, pending->data + start, from - start);
    }
    buffer_consume(pending, start);
    if (pending->size > LINE_LIMIT) {
        buffer_release(pending);
        runner->killed_for = "its output was too large";
        runner_kill(runner);
    }
    return true;
}

static int on_output(sd_event_source *source, int fd, uint32_t events, void *runner) {
    (void) source, (void) fd, (void) events;
    (void) output_read(runner);
    return 0;
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata) {
    Runner *runner = userdata;

    (void) source, (void) usec;
    runner->killed_for = "it ran past its deadline";
    runner_kill(runner);
    return 0;
}

static int on_exit_of_job(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Runner *runner = userdata;

    (void) fd, (void) events;
    (void) sd_event_source_set_enabled(source, SD_EVENT_OFF);
    (void) sd_event_source_set_enabled(runner->on_deadline, SD_EVENT_OFF);
    while (output_read(runner))
        continue;
    int status = process_wait(runner->pid);
    runner->pid = 0;

    SCOPED(json_release) json_t *last = MOVE(runner->last);
    SCOPED(memory_release)
    char *death = runner->killed_for ? xformat("the job was killed because %s", runner->killed_for)
                  : status > 128     ? xformat("the job died of signal %d (%s)", status - 128, strsignal(status - 128))
                                     : xformat("the job exited with status %d and no result", status);
    JobEnd end = {.error = json_get_text(last, "message") ?: death, .lost = !last && !runner->killed_for};
    if (text_equal(json_get_text(last, "event"), "result"))
        end = (JobEnd){.result = last};
    runner->listener.end(runner->listener.userdata, &end);
    return 0;
}

static int child_start(Runner *runner, const json_t *spec, int connection, Error *err) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(fd_release) int input = memfd_create("spec", MFD_CLOEXEC), output = -1;
    int ends[2];

    json_append_line(&text, spec);
    if (input < 0 || fd_write_all(input, text.data, text.size) < 0 || lseek(input, 0, SEEK_SET) < 0 ||
        pipe2(ends, O_CLOEXEC) < 0)
        return error_add(err, -errno, "cannot pass the spec");
    runner->output_fd = ends[0];
    output = ends[1];

    SCOPED(memory_release) char *program = process_sibling("darnd");
    Process process = {.argv = (const char *[]){program, "--job", NULL},
                       .env = (const char *[]){"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID", "LISTEN_FDS",
                                               "LISTEN_FDNAMES", "LISTEN_PID", NULL}};
    int r = process_start(&process, (int[]){input, connection >= 0 ? connection : output, STDERR_FILENO}, &runner->pid,
                          err);
    if (r < 0)
        return r;
    runner->pid_fd = (int) syscall(SYS_pidfd_open, runner->pid, 0);
    if (runner->pid_fd < 0 || fcntl(runner->output_fd, F_SETFL, O_NONBLOCK) < 0)
        return error_add(err, -errno, "cannot watch it");
    return 0;
}

int runner_start(sd_event *event, const json_t *spec, uint64_t timeout_usec, JobListener listener, Runner **ret_runner,
                 Error *err) {
    return runner_start_on(event, spec, -1, timeout_usec, listener, ret_runner, err);
}

int runner_start_on(sd_event *event, const json_t *spec, int connection, uint64_t timeout_usec, JobListener listener,
                    Runner **ret_runner, Error *err) {
    SCOPED(runner_release) Runner *runner = xalloc(sizeof *runner);
    *runner = (Runner){.listener = listener, .pid_fd = -1, .output_fd = -1};

    int r = child_start(runner, spec, connection, err);
    if (r >= 0)
        r = sd_event_add_io(event, &runner->on_output, runner->output_fd, EPOLLIN, on_output, runner);
    if (r >= 0)
        r = sd_event_add_io(event, &runner->on_exit, runner->pid_fd, EPOLLIN, on_exit_of_job, runner);
    if (r >= 0 && timeout_usec > 0)
        r = sd_event_add_time_relative(event, &runner->on_deadline, CLOCK_MONOTONIC, timeout_usec, 0, on_deadline,
                                       runner);
    if (r < 0)
        return error_add(err, r, "cannot start the %s job", json_get_label(spec, "job"));
    *ret_runner = MOVE(runner);
    return 0;
}

void runner_kill(Runner *runner) {
    if (runner->pid > 0)
        (void) kill(runner->pid, SIGKILL);
}

void runner_free(Runner *runner) {
    runner_kill(runner);
    if (runner->pid > 0)
        (void) process_wait(runner->pid);
    sd_event_source_disable_unref(runner->on_output);
    sd_event_source_disable_unref(runner->on_exit);
    sd_event_source_disable_unref(runner->on_deadline);
    fd_release(&runner->pid_fd);
    fd_release(&runner->output_fd);
    buffer_release(&runner->pending);
    json_decref(runner->last);
    free(runner);
}
