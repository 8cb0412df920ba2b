/* The process behind gateway/gateway.h. sandbox/gateway_job.h describes what is said on standard output. */
#include "job/sandbox/sandbox.h"

#include <curl/curl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "gateway/proxy/proxy.h"
#include "gateway/sharing.h"

#include "stages/common/job_events.h"

#define CONNECTION_LIMIT 256
#define NOBODY 65534
#define PAUSE_MSEC 50

typedef struct Server {
    Proxy proxy;
    _Atomic unsigned connections;
} Server;

typedef struct Connection {
    Server *server;
    int fd;
} Connection;

static int listener_receive(int *ret_fd, Error *err) {
    _Alignas(struct cmsghdr) char space[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&(char){0}, 1},
                             .msg_iovlen = 1,
                             .msg_control = space,
                             .msg_controllen = sizeof space};

    struct cmsghdr *rights = recvmsg(STDOUT_FILENO, &message, MSG_CMSG_CLOEXEC) > 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (!rights || rights->cmsg_type != SCM_RIGHTS)
        return error_set(err, -EINVAL, "the gateway was given no listener");
    memcpy(ret_fd, CMSG_DATA(rights), sizeof *ret_fd);
    return 0;
}

static int privileges_drop(Error *err) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    /* EINVAL means a user namespace that maps one user alone, whose root is that user outside. */
    if (geteuid() == 0 &&
        (setresgid(NOBODY, NOBODY, NOBODY) < 0 || setgroups(0, NULL) < 0 || setresuid(NOBODY, NOBODY, NOBODY) < 0) &&
        errno != EINVAL)
        return error_add(err, -errno, "cannot give up root");
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_DUMPABLE, 0) < 0 || chdir("/") < 0)
        return error_add(err, -errno, "cannot give up privileges");
    return 0;
}

static void *connection_run(void *userdata) {
    SCOPED(memory_release) Connection *connection = userdata;

    proxy_serve(&connection->server->proxy, connection->fd);
    connection->server->connections--;
    return NULL;
}

static void connection_accept(Server *server, int listener) {
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno != EAGAIN)
            (void) poll(NULL, 0, PAUSE_MSEC);
        return;
    }

    Connection *connection = xalloc(sizeof *connection);
    pthread_t thread;
    *connection = (Connection){server, fd};
    if (++server->connections <= CONNECTION_LIMIT && pthread_create(&thread, NULL, connection_run, connection) == 0) {
        pthread_detach(thread);
        return;
    }
    server->connections--;
    free(connection);
    proxy_turn_away(fd, CONNECTION_LIMIT);
}

static void serve(Server *server, int listener) {
    struct pollfd fds[] = {{STDOUT_FILENO, POLLIN, 0}, {listener, POLLIN, 0}};

    while (TEMP_FAILURE_RETRY(poll(fds, COUNT_OF(fds), -1)) > 0) {
        char question = 0;
        if (fds[0].revents && read(STDOUT_FILENO, &question, 1) <= 0)
            break;
        if (fds[0].revents)
            job_event("report", question ? proxy_meter(&server->proxy) : proxy_report(&server->proxy));
        if (fds[1].revents == POLLIN)
            connection_accept(server, listener);
        else if (fds[1].revents)
            fds[1].fd = -1;
    }
    sharing_leave(listener);
    while (server->connections > 0 && sharing_has_others(listener))
        (void) poll(NULL, 0, PAUSE_MSEC);
}

int job_gateway(const Job *job, json_t *result, Error *err) {
    SCOPED(fd_release) int listener = -1;
    Server server = {0};
    struct rlimit files;

    (void) result;
    (void) signal(SIGPIPE, SIG_IGN);
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        (void) setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    int r = listener_receive(&listener, err);
    if (r >= 0 && curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
        r = error_set(err, -EIO, "libcurl cannot start");
    if (r >= 0)
        r = proxy_load(job->spec, &server.proxy, err);
    if (r >= 0)
        r = privileges_drop(err);
    if (r < 0) {
        proxy_release(&server.proxy);
        return r;
    }

    /* It stands in for a client that has no listener to lock. */
    if (json_get_bool(job->spec, "shares"))
        sharing_join(listener);
    job_event("ready", NULL);
    serve(&server, listener);
    /* Threads may be inside the libraries, whose exit handlers must not run under them. */
    _exit(EXIT_DONE);
}
