#include "web/control.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>

#include "base/activation.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"
#include "store/records/credentials.h"
#include "web/calls/calls.h"

#define MOST_LARGE_REQUESTS 4
#define MOST_GROUPS 1024
#define MOST_CLIENTS 128
#define CLIENT_PATIENCE (30 * USEC_PER_SEC)

typedef struct Client {
    struct Client *next;
    ControlSocket *control;
    int fd;
    sd_event_source *on_io, *on_timeout;
    Buffer input, output;
    size_t sent;
    Call call;
} Client;

struct ControlSocket {
    Engine *engine;
    int fd;
    bool activated; /* The socket is systemd's. */
    sd_event_source *on_connect;
    Client *clients;
    size_t client_count;
    LentGateway *gateways;
};

static void client_free(Client *client) {
    ControlSocket *control = client->control;

    LIST_UNLINK(&control->clients, client);
    control->client_count--;
    (void) sd_event_source_set_enabled(control->on_connect, SD_EVENT_ON);
    sd_event_source_disable_unref(client->on_io);
    sd_event_source_disable_unref(client->on_timeout);
    fd_release(&client->fd);
    buffer_release(&client->input);
    buffer_release(&client->output);
    call_release(&client->call);
    free(client);
}

/* Replies, unless the call has more to wait for. */
static void client_conclude(Client *client, int r, const Error *err) {
    Call *call = &client->call;
    bool waits = r >= 0 && call->resume;

    (void) sd_event_source_set_io_events(client->on_io, waits ? 0 : EPOLLOUT);
    (void) sd_event_source_set_time_relative(client->on_timeout, CLIENT_PATIENCE);
    (void) sd_event_source_set_enabled(client->on_timeout, waits ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
    if (waits)
        return;

    bool refused = r == -EALREADY || r == CALL_MISSING || r == CALL_FORBIDDEN;
    int status = r == -EINVAL ? EXIT_USAGE : refused ? EXIT_FAILED : EXIT_HOST;
    SCOPED(json_release)
    json_t *reply = r < 0 ? json_pack("{s:o, s:i}", "error", json_text(err->message), "exit", status)
                          : json_pack("{s:O?}", "result", call->result);
    call->resume = NULL;
    json_append_line(&client->output, reply);
}

/* Only a submission may be large, and its name must come first so that this can be told before all of it is held. */
static int size_check(const Client *client, Error *err) {
    const Buffer *input = &client->input;
    size_t large = 0;

    if (input->size <= STATE_REQUEST_LIMIT)
        return 0;
    if (!memmem(input->data, 32, "\"submit\"", strlen("\"submit\"")) ||
        (client->call.request && !text_equal(json_get_text(client->call.request, "call"), "submit")))
        return error_set(err, -EINVAL, "the request is larger than 64 KiB");
    if (input->size > STATE_SUBMISSION_LIMIT)
        return error_set(err, -EINVAL, "the submission is larger than %s", size_text(STATE_SUBMISSION_LIMIT).text);
    for (const Client *other = client->control->clients; other; other = other->next)
        large += other->input.size > STATE_REQUEST_LIMIT && other->output.size == 0;
    if (large > MOST_LARGE_REQUESTS)
        return error_set(err, -EALREADY, "%d large submissions are arriving already; try again", MOST_LARGE_REQUESTS);
    return 0;
}

static int client_serve(Client *client, Error *err) {
    if (json_parse(client->input.data, client->input.size, &client->call.request, err) < 0)
        return -EINVAL;
    int r = size_check(client, err);
    return r < 0 ? r : call_start(&client->call, err);
}

/* Returns false when the connection is over. */
static bool client_read(Client *client) {
    char chunk[4096];
    Error err = {0};

    ssize_t size = recv(client->fd, chunk, sizeof chunk, MSG_DONTWAIT);
    if (size <= 0)
        return size < 0 && errno == EAGAIN;
    buffer_append(&client->input, chunk, (size_t) size);
    int r = size_check(client, &err);
    if (r < 0 || memchr(chunk, '\n', (size_t) size))
        client_conclude(client, r < 0 ? r : client_serve(client, &err), &err);
    return true;
}

static bool client_write(Client *client) {
    ssize_t size = send(client->fd, client->output.data + client->sent, client->output.size - client->sent,
                        MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size < 0)
        return errno == EAGAIN;
    client->sent += (size_t) size;
    return client->sent < client->output.size;
}

static int on_client_io(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    Client *client = userdata;

    (void) source, (void) fd, (void) events;
    if (client->call.resume || !(client->output.size > 0 ? client_write(client) : client_read(client)))
        client_free(client);
    return 0;
}

static int on_client_timeout(sd_event_source *source, uint64_t usec, void *client) {
    (void) source, (void) usec;
    client_free(client);
    return 0;
}

static json_t *peer_groups(int fd, gid_t primary) {
    gid_t ids[MOST_GROUPS + 1] = {primary};
    socklen_t size = MOST_GROUPS * sizeof *ids;
    json_t *names = json_array();

    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, ids + 1, &size) < 0)
        size = 0;
    for (size_t i = 0; i <= size / sizeof *ids; i++) {
        const struct group *group = getgrgid(ids[i]);
        if (group)
            json_array_append_new(names, json_text(group->gr_name));
    }
    return names;
}

/* Gives a PEER of store/records/credentials.h, which the caller owns. */
static json_t *peer_identify(int fd, const json_t *config) {
    struct ucred peer = {.uid = (uid_t) -1, .gid = (gid_t) -1};
    socklen_t size = sizeof peer;

    (void) getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    const struct passwd *account = getpwuid(peer.uid);
    json_t *name = account ? json_text(account->pw_name) : json_sprintf("uid %u", peer.uid);
    bool groups_matter = json_object_get(json_object_get(config, "access"), "groups");
    return json_pack("{s:o, s:I, s:o}", "name", name, "uid", (json_int_t) peer.uid, "groups",
                     groups_matter ? peer_groups(fd, peer.gid) : json_array());
}

static int on_connect(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    ControlSocket *control = userdata;
    sd_event *event = control->engine->event;

    (void) events;
    int client_fd = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client_fd < 0)
        return 0;

    json_t *peer = peer_identify(client_fd, control->engine->config);
    Client *client = xalloc(sizeof *client);
    *client = (Client){.next = control->clients,
                       .control = control,
                       .fd = client_fd,
                       .call = {.engine = control->engine,
                                .person = xstrdup(json_get_label(peer, "name")),
                                .via = "cli",
                                .connection = client_fd,
                                .gateways = &control->gateways,
                                .peer = peer,
                                .roles = peer_roles(peer, control->engine->config)}};
    control->clients = client;
    /* Further clients wait in the socket's backlog. */
    if (++control->client_count >= MOST_CLIENTS)
        (void) sd_event_source_set_enabled(source, SD_EVENT_OFF);
    if (sd_event_add_io(event, &client->on_io, client_fd, EPOLLIN, on_client_io, client) < 0 ||
        sd_event_add_time_relative(event, &client->on_timeout, CLOCK_MONOTONIC, CLIENT_PATIENCE, 0, on_client_timeout,
                                   client) < 0)
        client_free(client);
    return 0;
}

void control_resume(ControlSocket *control) {
    lent_gateways_revoke(&control->gateways, control->engine->config);
    for (Client *client = control->clients; client; client = client->next) {
        CallFunction resume = MOVE(client->call.resume);
        Error err = {0};
        if (resume)
            client_conclude(client, resume(&client->call, &err), &err);
    }
}

static char *socket_path(const ControlSocket *control) {
    return xformat("%s/" STATE_DAEMON_SOCKET, control->engine->state);
}

/* Unless `access` says otherwise, whoever can connect can approve, so the group is let in only where the installation
 * says so. */
static int socket_share(const ControlSocket *control, Error *err) {
    SCOPED(memory_release) char *path = socket_path(control);
    const struct group *group = getgrnam("darn");
    struct stat status;

    if (!group || stat(control->engine->state, &status) < 0 || status.st_gid != group->gr_gid)
        return 0;
    if (lchown(path, (uid_t) -1, group->gr_gid) < 0 || fchmodat(AT_FDCWD, path, 0660, AT_SYMLINK_NOFOLLOW) < 0)
        return error_add(err, -errno, "cannot give '%s' to group darn", path);
    return 0;
}

int control_start(Engine *engine, ControlSocket **ret_control, Error *err) {
    SCOPED(control_release) ControlSocket *control = xalloc(sizeof *control);
    *control = (ControlSocket){.engine = engine, .fd = -1};

    int r = activation_take_file("control", engine->state, STATE_DAEMON_SOCKET, &control->fd, err);
    control->activated = control->fd >= 0;
    if (r >= 0 && !control->activated)
        r = state_listen(engine->state, STATE_DAEMON_SOCKET, SOCK_STREAM, 0600, &control->fd, err);
    if (r >= 0 && !control->activated)
        r = socket_share(control, err);
    if (r >= 0)
        r = sd_event_add_io(engine->event, &control->on_connect, control->fd, EPOLLIN, on_connect, control);
    if (r < 0)
        return error_add(err, r, "cannot open the control socket");
    *ret_control = MOVE(control);
    return 0;
}

void control_free(ControlSocket *control) {
    SCOPED(memory_release) char *path = socket_path(control);

    while (control->clients)
        client_free(control->clients);
    lent_gateways_revoke(&control->gateways, NULL);
    sd_event_source_disable_unref(control->on_connect);
    if (control->fd >= 0 && !control->activated)
        (void) unlink(path);
    fd_release(&control->fd);
    free(control);
}
