#include "gateway/gateway.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/process.h"
#include "gateway/environment.h"
#include "gateway/sharing.h"
#include "sandbox/gateway_job.h"

struct Gateway {
    json_t *spec;
    AllowList allow;
    bool node_ready;
    int listener, stop;
    pthread_t waiter;
    bool has_waiter;

    pthread_mutex_t lock; /* Guards the rest. */
    pid_t pid;            /* 0 until the job runs; -1 if it is darnd's or the service's. */
    int control;
    Error failure;
};

static int job_start(Gateway *gateway, Error *err) {
    return gateway_job_start(gateway->spec, gateway->listener, &gateway->control, &gateway->pid, err);
}

static int job_borrow(Gateway *gateway, const GatewaySpec *spec, Error *err) {
    gateway->pid = -1;
    int r = gateway_job_connect(spec->state, &gateway->control, err);
    return r < 0 ? r : gateway_job_borrow(gateway->control, spec->profile, spec->allow, gateway->listener, err);
}

/* For a bound user, who gets no listener. */
static int job_request(Gateway *gateway, SandboxClient *client, const char *sandbox, const GatewaySpec *spec,
                       Error *err) {
    if (json_array_size(spec->routes) > 0)
        return error_set(err, -EPERM, "a user who is bound to a profile has no credential routes but the profile's");
    gateway->pid = -1;
    return sandbox_gateway(client, sandbox, spec->allow, spec->remedy, spec->profile != NULL, &gateway->control, err);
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
    if (r == SANDBOX_BOUND) {
        *err = (Error){0};
        r = job_request(gateway, client, sandbox, spec, err);
    }
    bool listens = gateway->listener >= 0;
    if (r >= 0 && gateway->allow.count > 0)
        r = environment_install(client, sandbox, &gateway->node_ready, err);
    if (r >= 0 && listens && spec->profile)
        r = job_borrow(gateway, spec, err);
    else if (r >= 0 && json_array_size(spec->routes) > 0)
        r = job_start(gateway, err);
    if (r >= 0 && listens) {
        sharing_join(gateway->listener);
        gateway->stop = eventfd(0, EFD_CLOEXEC);
        r = gateway->stop < 0 ? -errno : -pthread_create(&gateway->waiter, NULL, waiter_run, gateway);
    }
    if (r < 0)
        return error_add(err, r, "cannot start the gateway");
    gateway->has_waiter = listens;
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
        (void) gateway_job_read(gateway->control, ret_report, &gateway->failure);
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
