/* The start and stop commands of protocol.h, and one service's life: `init`, `run`, the wait for `ready`, `seed`, and
 * its end.
 *
 * The supervisor adopts orphans, so a server that puts itself in the background still counts as running, and can still
 * be stopped. Where the kernel cannot do that, as under older gVisor, such a server is taken to run for ever. */
#include <grp.h>
#include <netinet/in.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#include "sandbox/init/init.h"

#define RUNNING (-1)
#define NEVER UINT64_MAX
#define LEAST_PAUSE_MSEC 5
#define MOST_PAUSE_MSEC 250
/* A pipe's usual capacity, so that one read takes all that a command wrote before it ended. */
#define CHUNK 65536

typedef struct Child {
    pid_t pid; /* Also its process group; 0 before it starts. */
    int status;
} Child;

typedef struct Supervisor {
    Service *service;
    int signal_fd;
    Child server, step;
    bool adopts, childless, stop_asked;
} Supervisor;

static bool output_open(Output *output) {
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

/* A log that cannot be written stops nothing. */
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

/* Takes what has come, without waiting. */
static void service_log_pump(Service *service) {
    static char chunk[CHUNK];
    (void) output_read(&service->probe_output, chunk);
    size_t size = output_read(&service->output, chunk);
    if (size > 0)
        log_write(service, chunk, size);
}

static bool ends_in_mid_line(const Output *output) {
    return output->size > 0 && output->tail[output->size - 1] != '\n';
}

/* Adds a line of our own to the log, and not to the tail. */
static void service_log_note(Service *service, const char *text) {
    char line[sizeof service->reason + 16];
    snprintf(line, sizeof line, "%s[darn] %s\n", ends_in_mid_line(&service->output) ? "\n" : "", text);
    log_write(service, line, strlen(line));
}

static void service_state_set(Service *service, const char *state) {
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

static uint64_t now_msec(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t) now.tv_sec * 1000 + (uint64_t) now.tv_nsec / 1000000;
}

static uint64_t deadline_of(const Service *service) {
    return now_msec() + service->timeout_usec / 1000;
}

static bool child_start(Supervisor *supervisor, const char *script, const Output *output, Child *ret_child) {
    const Service *service = supervisor->service;
    pid_t pid = fork();
    if (pid < 0)
        return service_fail(supervisor->service, "cannot get a process: %s", strerror(errno));
    if (pid > 0) {
        *ret_child = (Child){pid, RUNNING};
        supervisor->childless = false;
        return true;
    }

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    dup2(output->fds[1], STDOUT_FILENO);
    dup2(output->fds[1], STDERR_FILENO);
    /* No session of its own: CRIU cannot carry a server in the background whose session has lost its leader. */
    if (setpgid(0, 0) < 0 ||
        (getuid() == 0 && (setgroups(0, NULL) < 0 || setgid(service->gid) < 0 || setuid(service->uid) < 0)))
        fail(STATUS_OUR_FAILURE, "become", service->user);
    execl("/bin/sh", "sh", "-c", script, NULL);
    fail(STATUS_NOT_FOUND, "run", "/bin/sh");
}

/* Waits for one event or the deadline, and returns whether time is left. */
static bool event_wait(Supervisor *supervisor, uint64_t deadline) {
    Service *service = supervisor->service;
    struct pollfd fds[] = {{supervisor->signal_fd, POLLIN, 0},
                           {service->output.fds[0], POLLIN, 0},
                           {service->probe_output.fds[0], POLLIN, 0}};
    uint64_t now = now_msec(), left = deadline > now ? deadline - now : 0;
    struct signalfd_siginfo info;
    int status;
    pid_t pid;

    if (poll(fds, 3, left > INT_MAX ? -1 : (int) left) > 0 && fds[0].revents &&
        read(supervisor->signal_fd, &info, sizeof info) > 0)
        supervisor->stop_asked |= info.ssi_signo == SIGTERM;
    while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
        if (pid == supervisor->server.pid || pid == supervisor->step.pid)
            (pid == supervisor->server.pid ? &supervisor->server : &supervisor->step)->status = status_of_wait(status);
    supervisor->childless = pid < 0;
    service_log_pump(service);
    return now_msec() < deadline;
}

static bool server_has_ended(const Supervisor *supervisor) {
    const Child *server = &supervisor->server;
    return server->pid > 0 && server->status != RUNNING &&
           (server->status != 0 || (supervisor->adopts && supervisor->childless));
}

static void everything_kill(Supervisor *supervisor) {
    if (supervisor->server.pid > 0 && supervisor->server.status == RUNNING)
        (void) kill(-supervisor->server.pid, SIGKILL);
    descendants_kill();
    supervisor->server = supervisor->step = (Child){0};
    service_log_pump(supervisor->service);
}

/* A shell around the server may go first, so the whole group is asked. What has left the group is a child of ours. */
static void server_stop(Supervisor *supervisor) {
    uint64_t deadline = now_msec() + (uint64_t) SERVICE_STOP_GRACE_SEC * 1000;

    if (supervisor->server.status == RUNNING)
        (void) kill(-supervisor->server.pid, SIGTERM);
    (void) children_signal(SIGTERM, supervisor->server.status == RUNNING ? supervisor->server.pid : 0);
    while (!supervisor->childless && event_wait(supervisor, deadline))
        continue;
    everything_kill(supervisor);
}

/* Runs a command until it ends, the server does, or the deadline passes. */
static bool step_run(Supervisor *supervisor, const char *script, const Output *output, uint64_t deadline) {
    if (!child_start(supervisor, script, output, &supervisor->step))
        return false;
    while (supervisor->step.status == RUNNING && !server_has_ended(supervisor) && event_wait(supervisor, deadline))
        continue;
    if (supervisor->step.status == RUNNING)
        (void) kill(-supervisor->step.pid, SIGKILL);
    return true;
}

static bool once_run(Supervisor *supervisor, const char *key, const char *script) {
    Service *service = supervisor->service;

    service_log_note(service, key);
    if (!step_run(supervisor, script, &service->output, deadline_of(service)))
        return false;
    if (server_has_ended(supervisor))
        return service_fail(service, "exited %d during its `%s`", supervisor->server.status, key);
    if (supervisor->step.status == RUNNING)
        return service_fail(service, "did not finish its `%s` within its timeout of %gs", key,
                            (double) service->timeout_usec / 1e6);
    return supervisor->step.status == 0 ||
           service_fail(service, "failed: its `%s` exited %d", key, supervisor->step.status);
}

static bool address_answers(const void *address, socklen_t size) {
    int fd = socket(((const struct sockaddr *) address)->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    (void) setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_sec = 1}, sizeof(struct timeval));
    bool answers = connect(fd, address, size) == 0;
    close(fd);
    return answers;
}

bool port_answers(uint16_t port) {
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    return address_answers(&four, sizeof four) || address_answers(&six, sizeof six);
}

static bool server_is_ready(Supervisor *supervisor, uint64_t deadline) {
    Service *service = supervisor->service;

    if (!*service->ready)
        return service->port == 0 || port_answers(service->port);

    Output earlier = service->probe_output;
    service->probe_output.size = 0;
    bool ran = step_run(supervisor, service->ready, &service->probe_output, deadline);
    /* A probe that the deadline cut short may not have had the time to say why. */
    if (ran && supervisor->step.status == RUNNING && service->probe_output.size == 0)
        service->probe_output = earlier;
    return ran && supervisor->step.status == 0;
}

static bool server_start(Supervisor *supervisor) {
    Service *service = supervisor->service;
    uint64_t began = now_msec(), deadline = deadline_of(service);

    if (service->port > 0 && port_answers(service->port))
        return service_fail(service, "cannot start: something else listens on its port %u", service->port);
    service_files_sweep(service);
    if (!child_start(supervisor, service->run, &service->output, &supervisor->server))
        return false;
    for (bool ready = false; !ready;) {
        uint64_t pause = LEAST_PAUSE_MSEC + (now_msec() - began) / 16;
        uint64_t next = now_msec() + (pause < MOST_PAUSE_MSEC ? pause : MOST_PAUSE_MSEC);
        while (event_wait(supervisor, next) && !server_has_ended(supervisor))
            continue;
        if (!server_has_ended(supervisor) && now_msec() >= deadline)
            return service_fail(service, "was not ready within its timeout of %gs",
                                (double) service->timeout_usec / 1e6);
        ready = !server_has_ended(supervisor) && server_is_ready(supervisor, deadline);
        if (ready || server_has_ended(supervisor))
            service->probe_output.size = 0;
        if (server_has_ended(supervisor))
            return service_fail(service, "exited %d before it was ready", supervisor->server.status);
    }
    service->reason[0] = '\0';
    return true;
}

/* A clean stop after `seed` puts all of it in the files, and leaves forks nothing of it to recover. */
static bool service_bring_up(Supervisor *supervisor) {
    Service *service = supervisor->service;
    bool fresh = false;

    if (!service_files_prepare(service, &fresh))
        return false;
    if (fresh && *service->init) {
        if (!once_run(supervisor, "init", service->init))
            return false;
        everything_kill(supervisor);
    }
    if (fresh && *service->seed) {
        if (!server_start(supervisor) || !once_run(supervisor, "seed", service->seed))
            return false;
        if (!supervisor->adopts && supervisor->server.status != RUNNING)
            return service_files_mark_initialised(service);
        server_stop(supervisor);
    }
    return (!fresh || service_files_mark_initialised(service)) && server_start(supervisor);
}

/* Brings the service up, writes a byte to 'ready_fd' if that worked, and stays until it ends. */
static _Noreturn void supervisor_run(Service *service, int ready_fd) {
    Supervisor supervisor = {.service = service, .adopts = prctl(PR_SET_CHILD_SUBREAPER, 1) == 0};
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    supervisor.signal_fd = signalfd(-1, &signals, SFD_CLOEXEC);
    int null_fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (supervisor.signal_fd < 0 || null_fd < 0 || dup2(null_fd, STDIN_FILENO) < 0 || !output_open(&service->output) ||
        !output_open(&service->probe_output))
        fail(STATUS_OUR_FAILURE, "start the service", service->name);

    service_state_set(service, "starting");
    if (!service_bring_up(&supervisor)) {
        everything_kill(&supervisor);
        service_state_set(service, "failed");
        tail_print(&service->output);
        tail_print(&service->probe_output);
        dprintf(STDERR_FILENO, "darn: service '%s' %s\n", service->name, service->reason);
        _exit(1);
    }
    service_state_set(service, "running");
    dup2(null_fd, STDOUT_FILENO);
    dup2(null_fd, STDERR_FILENO);
    (void) !write(ready_fd, "", 1);
    close(ready_fd);

    while (!supervisor.stop_asked && !server_has_ended(&supervisor))
        (void) event_wait(&supervisor, NEVER);
    if (supervisor.stop_asked)
        server_stop(&supervisor);
    else
        (void) service_fail(service, "exited %d after it was ready", supervisor.server.status);
    everything_kill(&supervisor);
    service_state_set(service, supervisor.stop_asked ? "stopped" : "failed");
    _exit(0);
}

/* A service runs while its supervisor holds the lock on .NAME.lock, in which it leaves its process id. No name starts
 * with a dot, so these files cannot meet a service's folder. */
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
