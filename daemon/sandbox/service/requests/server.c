#include "sandbox/service/requests/server.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/quantity.h"
#include "base/state.h"
#include "sandbox/service/isolation/rootless.h"
#include "sandbox/service/requests/requests.h"

#define ADMITTED_GROUP "darn"
#define CONNECTION_LIMIT 512
#define NO_GROUP ((gid_t) -1)

typedef struct Client {
    ServiceConnection connection;
    Server *server;
    pthread_t thread;
    atomic_bool finished;
    struct Client *next;
} Client;

struct Server {
    Registry *registry;
    Upkeep *upkeep;
    bool is_private, activated;
    gid_t group;
    int state_fd, listen_fd, signal_fd, wake_fd, self_fd;
    Client *clients; /* Only the main thread touches the list. */

    pthread_mutex_t mutex; /* Guards the rest. */
    unsigned active;
    bool stopping;
};

static int socket_make(Server *server, const char *state, Error *err) {
    int r =
        state_listen(state, WIRE_SOCKET, SOCK_STREAM, server->group != NO_GROUP ? 0660 : 0600, &server->listen_fd, err);
    if (r >= 0 && fchownat(server->state_fd, WIRE_SOCKET, (uid_t) -1, server->group, AT_SYMLINK_NOFOLLOW) < 0)
        return error_add(err, -errno, "cannot give the socket to the group '" ADMITTED_GROUP "'");
    return r;
}

int server_open(const char *state, int passed_fd, Registry *registry, bool is_private, Server **ret_server,
                Error *err) {
    SCOPED(server_release) Server *server = xalloc(sizeof *server);
    const struct group *group = rootless_active() ? NULL : getgrnam(ADMITTED_GROUP);
    sigset_t blocked;

    *server = (Server){.registry = registry, .is_private = is_private, .group = group ? group->gr_gid : NO_GROUP};
    server->state_fd = server->signal_fd = server->wake_fd = server->self_fd = -1;
    server->listen_fd = passed_fd;
    server->activated = passed_fd >= 0;
    pthread_mutex_init(&server->mutex, NULL);
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    if ((server->state_fd = open(state, O_PATH | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        (server->signal_fd = signalfd(-1, &blocked, SFD_CLOEXEC)) < 0 ||
        (server->wake_fd = eventfd(0, EFD_CLOEXEC)) < 0 || (server->self_fd = pidfd_open(getpid(), 0)) < 0)
        return error_add(err, -errno, "cannot set up the service");

    int r = server->activated ? 0 : socket_make(server, state, err);
    if (r < 0 || (r = upkeep_start(registry, &server->upkeep, err)) < 0)
        return r;
    *ret_server = MOVE(server);
    return 0;
}

static bool peer_in_group(int fd, gid_t group) {
    socklen_t size = 0;
    (void) getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    SCOPED(memory_release) gid_t *groups = xalloc(size + sizeof(gid_t));
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
        return false;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        if (groups[i] == group)
            return true;
    return false;
}

static int peer_check(const Server *server, int fd, uid_t *ret_uid, Error *err) {
    struct ucred peer;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_add(err, -errno, "cannot identify the caller");
    if (peer.uid != geteuid() && peer.gid != server->group && !peer_in_group(fd, server->group))
        return error_set(err, -EACCES, "the sandbox service admits only root and the group '" ADMITTED_GROUP "'");
    *ret_uid = peer.uid;
    return 0;
}

/* Returns whether the service is stopping. */
static bool server_leave(Server *server) {
    HOLD(&server->mutex);
    if (--server->active == 0 && server->is_private)
        server->stopping = true;
    return server->stopping;
}

static void *client_run(void *userdata) {
    Client *client = userdata;
    ServiceConnection *connection = &client->connection;

    if (reply_send(&connection->wire, NULL, NULL) >= 0)
        requests_serve(connection);
    registry_remove_owned(connection->registry, connection);

    SCOPED(json_release) json_t *farewell = json_pack("{sb}", "stopping", server_leave(client->server));
    wire_put_json(&connection->wire, farewell);
    (void) wire_flush_some(&connection->wire, IGNORE_ERROR("the client has gone"));
    client->finished = true;
    (void) eventfd_write(client->server->wake_fd, 1);
    return NULL;
}

void server_admit(Server *server, int fd) {
    Client *client = xalloc(sizeof *client);
    ServiceConnection *connection = &client->connection;
    Error err = {0};

    *connection = (ServiceConnection){.wire.fd = fd, .registry = server->registry, .upkeep = server->upkeep};
    client->server = server;

    HOLD(&server->mutex);
    if (!server->stopping) {
        (void) socket_send_fds(fd, &(char){WIRE_VERSION}, 1, &server->self_fd, 1);
        int r = peer_check(server, fd, &connection->uid, &err);
        if (r >= 0 && server->active >= CONNECTION_LIMIT)
            r = error_set(&err, -EBUSY, "the sandbox service is at its limit of %d connections", CONNECTION_LIMIT);
        if (r >= 0 && pthread_create(&client->thread, NULL, client_run, client) != 0)
            r = error_set(&err, -ENOMEM, "the sandbox service cannot start another thread");
        if (r >= 0) {
            server->active++;
            client->next = server->clients;
            server->clients = client;
            return;
        }
        (void) reply_send(&connection->wire, NULL, &err);
    }
    wire_release(&connection->wire);
    free(client);
}

static void clients_collect(Server *server, bool all) {
    for (Client **link = &server->clients, *client; (client = *link);) {
        if (!all && !client->finished) {
            link = &client->next;
            continue;
        }
        pthread_join(client->thread, NULL);
        *link = client->next;
        wire_release(&client->connection.wire);
        free(client);
    }
}

static bool server_is_needed(Server *server) {
    HOLD(&server->mutex);
    return !server->is_private || server->active > 0;
}

void server_run(Server *server, int pulse_fd, uint64_t pulse_usec) {
    uint64_t next_pulse = 0;

    while (server_is_needed(server)) {
        struct pollfd fds[] = {
            {server->signal_fd, POLLIN, 0}, {server->wake_fd, POLLIN, 0}, {server->listen_fd, POLLIN, 0}};
        struct signalfd_siginfo info;
        uint64_t now = monotonic_usec();
        if (pulse_usec > 0 && now >= next_pulse) {
            (void) !write(pulse_fd, "", 1);
            next_pulse = now + pulse_usec;
        }
        if (poll(fds, COUNT_OF(fds), pulse_usec > 0 ? (int) ((next_pulse - now) / USEC_PER_MSEC) + 1 : -1) < 0)
            continue;

        if (fds[0].revents && read(server->signal_fd, &info, sizeof info) > 0 && info.ssi_signo != SIGCHLD)
            return;
        /* Containers fall to this thread once their runtime exits. Other threads reap their own children. */
        while (waitpid(-1, NULL, WNOHANG | __WNOTHREAD) > 0)
            continue;
        if (fds[1].revents && eventfd_read(server->wake_fd, &(eventfd_t){0}) == 0)
            clients_collect(server, false);
        int fd = fds[2].revents ? accept4(server->listen_fd, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (fd >= 0)
            server_admit(server, fd);
        else if (fds[2].revents && (errno == EMFILE || errno == ENFILE))
            (void) poll(fds, 2, 100);
    }
}

void server_free(Server *server) {
    if (server->listen_fd >= 0 && !server->activated)
        (void) unlinkat(server->state_fd, WIRE_SOCKET, 0);
    fd_release(&server->listen_fd);
    for (Client *client = server->clients; client; client = client->next)
        (void) shutdown(client->connection.wire.fd, SHUT_RDWR);
    clients_collect(server, true);
    upkeep_stop(server->upkeep);

    fd_release(&server->state_fd);
    fd_release(&server->signal_fd);
    fd_release(&server->wake_fd);
    fd_release(&server->self_fd);
    pthread_mutex_destroy(&server->mutex);
    free(server);
}
