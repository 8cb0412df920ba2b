/* What a supervisor leaves for people to read: the service's log, its state, and the report of a failed start. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "sandbox/init/service.h"

/* A pipe's usual capacity, so that one read takes all that a command wrote before it ended. */
#define CHUNK 65536

bool output_open(Output *output) {
    /* Opening /dev/stdout checks the pipe's mode. */
    return pipe2(output->fds, O_CLOEXEC) == 0 && fcntl(output->fds[0], F_SETFL, O_NONBLOCK) == 0 &&
           (fchmod(output->fds[1], 0666) == 0 || errno == EPERM);
}

static size_t output_read(Output *output, char *chunk) {
    ssize_t got = read(output->fds[0], chunk, CHUNK);
    size_t size = got > 0 ? (size_t) got : 0, room = sizeof output->tail;
    size_t taken = size < room ? size : room, kept = output->size < room - taken ? output->size : room - taken;

    memmove(output->tail, output->tail + output->size - kept, kept);
    memcpy(output->tail + kept, chunk + size - taken, taken);
    output->size = kept + taken;
    return size;
}

static void log_write(Service *service, const char *data, size_t size) {
    Path path = service_path(SERVICE_LOGS, service->name, ".log");
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
    struct stat status;

    if (service->log_fd < 0)
        service->log_fd = open(path.text, flags, 0644);
    if (service->log_fd >= 0 && fstat(service->log_fd, &status) == 0 &&
        (size_t) status.st_size + size > (size_t) SERVICE_LOG_LIMIT) {
        close(service->log_fd);
        (void) rename(path.text, service_path(SERVICE_LOGS, service->name, ".log.1").text);
        service->log_fd = open(path.text, flags | O_TRUNC, 0644);
    }
    if (service->log_fd >= 0)
        (void) !write(service->log_fd, data, size);
}

void service_log_pump(Service *service) {
    static char chunk[CHUNK];
    (void) output_read(&service->probe_output, chunk);
    size_t size = output_read(&service->output, chunk);
    if (size > 0)
        log_write(service, chunk, size);
}

static bool ends_in_mid_line(const Output *output) {
    return output->size > 0 && output->tail[output->size - 1] != '\n';
}

void service_log_note(Service *service, const char *text) {
    char line[sizeof service->reason + 16];
    snprintf(line, sizeof line, "%s[darn] %s\n", ends_in_mid_line(&service->output) ? "\n" : "", text);
    log_write(service, line, strlen(line));
}

void service_state_set(Service *service, const char *state) {
    Path draft = service_path(SERVICE_LOGS, service->name, ".state~");
    int fd = open(draft.text, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);

    service_log_note(service, *service->reason ? service->reason : state);
    if (fd < 0)
        return;
    dprintf(fd, "%s%s%s", state, *service->reason ? " " : "", service->reason);
    close(fd);
    (void) rename(draft.text, service_path(SERVICE_LOGS, service->name, ".state").text);
}

static void tail_print(const Output *output) {
    const char *line_end = output->size == sizeof output->tail ? memchr(output->tail, '\n', output->size - 1) : NULL;
    const char *start = line_end ? line_end + 1 : output->tail;

    (void) !write(STDERR_FILENO, start, output->size - (size_t) (start - output->tail));
    if (ends_in_mid_line(output))
        dprintf(STDERR_FILENO, "\n");
}

void service_report(const Service *service) {
    tail_print(&service->output);
    tail_print(&service->probe_output);
    dprintf(STDERR_FILENO, "darn: service '%s' %s\n", service->name, service->reason);
}
