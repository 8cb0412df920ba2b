/* The commands of protocol.h. A service runs while its supervisor holds the lock on .NAME.lock, in which it
 * leaves its process id. */
#include "sandbox/init/service.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>

Path service_path(const char *folder, const char *name, const char *suffix) {
    Path path;
    snprintf(path.text, sizeof path.text, "%s/%s%s", folder, name, suffix);
    return path;
}

bool service_fail(Service *service, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(service->reason, sizeof service->reason, format, args);
    va_end(args);
    return false;
}

/* No name starts with a dot, so these cannot meet a service's folder. */
static int lock_open(const char *name, const char *kind) {
    char file[96];
    snprintf(file, sizeof file, ".%s", name);
    Path path = service_path(SERVICE_RUN, file, kind);
    int fd = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        fail(STATUS_OUR_FAILURE, "open", path.text);
    return fd;
}

static int service_stop(int lock_fd) {
    pid_t supervisor = 0;
    if (pread(lock_fd, &supervisor, sizeof supervisor, 0) == sizeof supervisor && supervisor > 1)
        (void) kill(supervisor, SIGTERM);
    return flock(lock_fd, LOCK_EX) < 0;
}

static int service_start(char **words, int queue_fd, int lock_fd) {
    Service service = {
        .name = words[SERVICE_WORD_NAME],
        .user = words[SERVICE_WORD_USER],
        .ready = words[SERVICE_WORD_READY],
        .init = words[SERVICE_WORD_INIT],
        .seed = words[SERVICE_WORD_SEED],
        .run = words[SERVICE_WORD_RUN],
        .timeout_usec = strtoull(words[SERVICE_WORD_TIMEOUT_USEC], NULL, 10),
        .port = (uint16_t) atoi(words[SERVICE_WORD_PORT]),
        .log_fd = -1,
    };
    int ready[2];
    char byte;

    pid_t supervisor = pipe2(ready, O_CLOEXEC) < 0 ? -1 : fork();
    if (supervisor < 0)
        fail(STATUS_OUR_FAILURE, "start the service", service.name);
    if (supervisor == 0) {
        close(queue_fd);
        close(ready[0]);
        supervisor = getpid();
        if (setsid() < 0 || pwrite(lock_fd, &supervisor, sizeof supervisor, 0) < 0)
            fail(STATUS_OUR_FAILURE, "start the service", service.name);
        supervisor_run(&service, ready[1]);
    }
    close(ready[1]);
    if (read(ready[0], &byte, 1) == 1)
        return 0;
    /* The next caller must not find its lock still held. */
    (void) waitpid(supervisor, NULL, 0);
    return 1;
}

int service_main(int count, char **words) {
    bool starts = count == SERVICE_WORD_COUNT && strcmp(words[SERVICE_WORD_VERB], "start") == 0;
    if (!starts && (count != SERVICE_WORD_NAME + 1 || strcmp(words[SERVICE_WORD_VERB], "stop") != 0))
        return STATUS_OUR_FAILURE;

    /* A second caller waits here until the first one's service is ready. */
    service_folders_create();
    int queue_fd = lock_open(words[SERVICE_WORD_NAME], ".turn"), lock_fd = lock_open(words[SERVICE_WORD_NAME], ".lock");
    if (flock(queue_fd, LOCK_EX) < 0)
        fail(STATUS_OUR_FAILURE, "lock the service", words[SERVICE_WORD_NAME]);
    bool runs = flock(lock_fd, LOCK_EX | LOCK_NB) < 0;
    if (runs == starts)
        return 0;
    return starts ? service_start(words, queue_fd, lock_fd) : service_stop(lock_fd);
}
