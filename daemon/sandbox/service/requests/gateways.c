/* The requests that open a sandbox's way to the network.
 *
 * Whoever holds the listener decides what the sandbox reaches. So a bound user never gets it: the service hands it to a
 * gateway itself, and gives the user only the connection on which that reports, and with which it ends. */
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/fs.h"
#include "sandbox/gateway_job.h"
#include "sandbox/service/policy.h"
#include "sandbox/service/requests/requests.h"

#define GATEWAYS_PER_USER 128

typedef struct Started {
    uid_t uid;
    int pid_fd;
} Started;

/* Gives a copy of the listener, and the part of the request's "allow" that the sandbox has. */
static int listener_get(ServiceCall *call, int *ret_fd, json_t **ret_allow, Error *err) {
    Sandbox *sandbox = call->sandbox;

    HOLD(&sandbox->mutex);
    int r = sandbox_settle(sandbox, err);
    if (r < 0 || (r = gateway_socket_listen(&sandbox->gateway_socket, err)) < 0)
        return r;
    if (ret_allow)
        *ret_allow =
            policy_network_within(json_object_get(call->request, "allow"), json_object_get(sandbox->policy, "network"));
    *ret_fd = fcntl(sandbox->gateway_socket.listen_fd, F_DUPFD_CLOEXEC, 3);
    return *ret_fd < 0 ? error_add(err, -errno, "cannot share the sandbox's listener") : 0;
}

int listen_serve(ServiceCall *call, Error *err) {
    if (call->profile)
        return error_set(err, SANDBOX_BOUND, "the service runs the gateway of a user who is bound to the profile '%s'",
                         json_get_label(call->profile, "name"));
    return listener_get(call, &call->reply_fd, NULL, err);
}

static int job_start_counted(uid_t uid, const json_t *spec, int listener, int *ret_control, Error *err) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static Started *started;
    static size_t count;
    size_t own = 0;
    pid_t pid = 0;

    HOLD(&mutex);
    for (size_t i = count; i-- > 0;) {
        if (!fd_is_ready(started[i].pid_fd, POLLIN, 0)) {
            own += started[i].uid == uid;
            continue;
        }
        (void) waitid(P_PIDFD, (id_t) started[i].pid_fd, &(siginfo_t){0}, WEXITED | WNOHANG);
        fd_release(&started[i].pid_fd);
        started[i] = started[--count];
    }
    if (own >= GATEWAYS_PER_USER)
        return error_set(err, -EMFILE, "a bound user may have at most %d gateways at once", GATEWAYS_PER_USER);

    int r = gateway_job_start(spec, listener, ret_control, &pid, err);
    int pid_fd = pid > 0 ? pidfd_open(pid, 0) : -1;
    if (pid_fd >= 0)
        *ARRAY_PUSH(started, count) = (Started){uid, pid_fd};
    return r;
}

/* Others may be able to put a socket in the place of a darnd that is down. */
static int job_borrow_checked(const ServiceCall *call, const json_t *allow, int listener, int *ret_control,
                              Error *err) {
    const Host *host = call->sandbox->host;
    struct ucred peer;

    int r = gateway_job_connect(host->state, ret_control, err);
    if (r < 0)
        return r;
    if (getsockopt(*ret_control, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0 ||
        !terms_cache_trusts(host->terms, peer.uid))
        return error_set(err, -EPERM, "the profile's routes need darnd, and its socket is served by another user");
    return gateway_job_borrow(*ret_control, json_get_label(call->profile, "name"), allow, listener, err);
}

int gateway_serve(ServiceCall *call, Error *err) {
    SCOPED(fd_release) int listener = -1, control = -1;
    SCOPED(json_release) json_t *allow = NULL;

    if (!call->profile)
        return error_set(err, -EINVAL, "the service runs a gateway only for a user who is bound to a profile");
    int r = listener_get(call, &listener, &allow, err);
    if (r < 0)
        return r;
    SCOPED(json_release)
    json_t *spec = json_pack("{s:s, s:O, s:s*, s:b}", "job", "gateway", "allow", allow, "remedy",
                             json_get_text(call->request, "remedy"), "shares", true);
    r = json_get_bool(call->request, "routes")
            ? job_borrow_checked(call, allow, listener, &control, err)
            : job_start_counted(call->connection->uid, spec, listener, &control, err);
    if (r >= 0)
        call->reply_fd = fd_move(&control);
    return r;
}
