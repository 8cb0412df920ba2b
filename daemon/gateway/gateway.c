/* The job's standard output is a socket. We send one byte that carries the listener, and it answers {"event": "ready"}.
 * Each further byte asks for a report, or unless it is 0 for the meter. The end of the stream stops the job, so it
 * cannot miss our death. */
#include "gateway/gateway.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "gateway/environment.h"
#include "gateway/sharing.h"
#include "sandbox/wire.h"

#define REPLY_LIMIT (256 * KIB)
#define REPLY_TIMEOUT_SEC 30

struct Gateway {
    json_t *spec;
    AllowList allow;
    bool node_ready;
    int listener, stop;
    pthread_t waiter;
    bool has_waiter;

    pthread_mutex_t lock; /* Guards the rest. */
    pid_t pid;            /* 0 until the job runs; -1 if it is darnd's. */
    int control;
    Error failure;
};

static int reply_read(int control, json_t **ret_reply, Error *err) {
    SCOPED(buffer_release) Buffer line = {0};
    SCOPED(json_release) json_t *reply = NULL;

    while (line.size < REPLY_LIMIT && !strchr(buffer_text(&line), '\n')) {
        char chunk[4096];
        ssize_t size = TEMP_FAILURE_RETRY(read(control, chunk, sizeof chunk));
        if (size <= 0)
            return error_set(err, -EPIPE, size < 0 && errno == EAGAIN ? "it does not answer" : "its process ended");
        buffer_append(&line, chunk, (size_t) size);
    }
    if (json_parse(line.data, line.size, &reply, err) < 0)
        return error_add(err, -EPROTO, "cannot read its answer");
    if (text_equal(json_get_text(reply, "event"), "error"))
        return error_set(err, json_get_int(reply, "exit") == EXIT_USAGE ? -EINVAL : -EIO, "%s",
                         json_get_label(reply, "message"));
    json_object_del(reply, "event");
    *ret_reply = MOVE(reply);
    return 0;
}

/* Our environment may hold the user's tokens, which the job has no use for. */
static void variables_to_unset(Strings *out) {
    for (char **entry = environ; *entry; entry++) {
        SCOPED(memory_release) char *name = xstrndup(*entry, strcspn(*entry, "="));
        if (!text_ends_with(name, "PATH") && !text_ends_with(name, "SAN_OPTIONS") && !text_after(name, "DARN_"))
            strings_adopt(out, MOVE(name));
    }
}

static int job_start(Gateway *gateway, Error *err) {
    SCOPED(memory_release) char *program = process_sibling("darnd");
    SCOPED(strings_release) Strings unset = {0};
    SCOPED(json_release) json_t *ready = NULL;
    SCOPED(fd_release) int input = memfd_create("gateway", MFD_CLOEXEC);
    int ends[2];

    if (input < 0 || json_dumpfd(gateway->spec, input, 0) < 0 || lseek(input, 0, SEEK_SET) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_add(err, -errno, "cannot prepare its job");
    SCOPED(fd_release) int theirs = ends[1];
    gateway->control = ends[0];
    (void) setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){REPLY_TIMEOUT_SEC, 0},
                      sizeof(struct timeval));
    int r = socket_send_fds(gateway->control, "", 1, &gateway->listener, 1);
    if (r < 0)
        return error_add(err, r, "cannot pass on the listener");

    variables_to_unset(&unset);
    Process job = {
        .argv = (const char *[]){program, "--job", NULL}, .env = (const char *const *) unset.items, .outlive = true};
    r = process_start(&job, (int[]){input, theirs, -1}, &gateway->pid, err);
    fd_release(&theirs);
    return r < 0 ? r : reply_read(gateway->control, &ready, err);
}

/* Once darnd has answered, the connection leads to its job. */
static int job_borrow(Gateway *gateway, const GatewaySpec *spec, Error *err) {
    SCOPED(json_release) json_t *answer = NULL, *ready = NULL;
    SCOPED(json_release)
    json_t *request = json_pack("{s:s, s:o, s:O*}", "call", "gateway", "profile", json_text(spec->profile), "allow",
                                json_object_get(gateway->spec, "allow"));
    SCOPED(buffer_release) Buffer line = {0};

    int r = state_connect(spec->state, STATE_DAEMON_SOCKET, SOCK_STREAM, &gateway->control, err);
    if (r < 0)
        return error_add(err, r, "the profile's routes need darnd");
    (void) setsockopt(gateway->control, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){REPLY_TIMEOUT_SEC, 0},
                      sizeof(struct timeval));
    json_append_line(&line, request);
    (void) send(gateway->control, line.data, line.size, MSG_NOSIGNAL);
    r = reply_read(gateway->control, &answer, err);
    if (r < 0)
        return r;
    if (json_get_text(answer, "error"))
        return error_set(err, -EPERM, "%s", json_get_label(answer, "error"));
    gateway->pid = -1;
    r = socket_send_fds(gateway->control, "", 1, &gateway->listener, 1);
    return r < 0 ? error_add(err, r, "cannot pass on the listener") : reply_read(gateway->control, &ready, err);
}

/* Starts the job at the first connection. If there is no job to serve them, closes connections so that none hangs. */
static void *waiter_run(void *userdata) {
    Gateway *gateway = userdata;
    struct pollfd fds[] = {{gateway->stop, POLLIN, 0}, {gateway->listener, POLLIN, 0}};

    while (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) > 0 && !fds[0].revents && fds[1].revents == POLLIN) {
        pthread_mutex_lock(&gateway->lock);
        bool first = gateway->pid == 0 && gateway->failure.code == 0;
        bool started = first && job_start(gateway, &gateway->failure) >= 0;
        struct pollfd job[] = {{gateway->stop, POLLIN, 0}, {gateway->control, POLLRDHUP, 0}};
        bool running = started || (gateway->failure.code == 0 && poll(&job[1], 1, 0) == 0);
        pthread_mutex_unlock(&gateway->lock);

        if (running)
            (void) TEMP_FAILURE_RETRY(poll(job, COUNT_OF(job), -1));
        else
            fd_release(&(int){accept4(gateway->listener, NULL, NULL, SOCK_CLOEXEC)});
    }
    return NULL;
}

int gateway_start(SandboxClient *client, const char *sandbox, const GatewaySpec *spec, Gateway **ret_gateway,
                  Error *err) {
    SCOPED(gateway_release) Gateway *gateway = xalloc(sizeof *gateway);
    *gateway = (Gateway){.listener = -1, .stop = -1, .control = -1, .lock = PTHREAD_MUTEX_INITIALIZER};
    gateway->spec = json_pack("{s:s, s:o*, s:o*, s:s*}", "job", "gateway", "allow", json_deep_copy(spec->allow),
                              "routes", json_deep_copy(spec->routes), "remedy", spec->remedy);

    int r = allow_parse(spec->allow, &gateway->allow, err);
    if (r >= 0)
        r = sandbox_listen(client, sandbox, &gateway->listener, err);
    if (r >= 0 && gateway->allow.count > 0)
        r = environment_install(client, sandbox, &gateway->node_ready, err);
    if (r >= 0 && spec->profile)
        r = job_borrow(gateway, spec, err);
    else if (r >= 0 && json_array_size(spec->routes) > 0)
        r = job_start(gateway, err);
    if (r >= 0) {
        sharing_join(gateway->listener);
        gateway->stop = eventfd(0, EFD_CLOEXEC);
        r = gateway->stop < 0 ? -errno : -pthread_create(&gateway->waiter, NULL, waiter_run, gateway);
    }
    if (r < 0)
        return error_add(err, r, "cannot start the gateway");
    gateway->has_waiter = true;
    *ret_gateway = MOVE(gateway);
    return 0;
}

void gateway_environment(const Gateway *gateway, Strings *env) {
    environment_extend(&gateway->allow, gateway->node_ready, env);
}

static int job_ask(Gateway *gateway, char question, json_t **ret_report, Error *err) {
    pthread_mutex_lock(&gateway->lock);
    if (gateway->failure.code == 0 && gateway->pid == 0) {
        *ret_report = json_pack("{s:i, s:i, s:i, s:[]}", "sent", 0, "received", 0, "denied", 0, "denials");
    } else if (gateway->failure.code == 0) {
        (void) send(gateway->control, &question, 1, MSG_NOSIGNAL);
        (void) reply_read(gateway->control, ret_report, &gateway->failure);
    }
    Error failure = gateway->failure;
    pthread_mutex_unlock(&gateway->lock);
    return failure.code ? error_set(err, failure.code, "the gateway failed: %s", failure.message) : 0;
}

int gateway_report(Gateway *gateway, json_t **ret_report, Error *err) {
    return job_ask(gateway, 0, ret_report, err);
}

int gateway_meter(Gateway *gateway, json_t **ret_reading, Error *err) {
    return job_ask(gateway, 'm', ret_reading, err);
}

void gateway_free(Gateway *gateway) {
    if (!gateway)
        return;
    if (gateway->has_waiter) {
        (void) eventfd_write(gateway->stop, 1);
        pthread_join(gateway->waiter, NULL);
    }
    sharing_leave(gateway->listener);
    if (gateway->pid > 0 && (gateway->failure.code || !sharing_has_others(gateway->listener))) {
        (void) kill(gateway->pid, SIGKILL);
        (void) process_wait(gateway->pid);
    }
    fd_release(&gateway->control);
    fd_release(&gateway->listener);
    fd_release(&gateway->stop);
    allow_release(&gateway->allow);
    json_decref(gateway->spec);
    free(gateway);
}
