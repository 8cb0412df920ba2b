/* Reaching the service, or starting a private one.
 *
 * A private service is born holding its starter's connection, so it cannot stop before that is served nor linger if
 * the starter dies. Whoever meets a service that is stopping, or loses the race to start one, is hung up on before
 * the greeting and tries again. */
#include "sandbox/connection.h"

#include <sys/mman.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/process.h"
#include "base/quantity.h"
#include "base/state.h"
#include "base/text.h"

#define CONNECT_ATTEMPTS 100

json_t *request_new(const char *op, const char *name) {
    return json_pack("{ssso}", "op", op, "name", json_text(name));
}

void request_set_bytes(json_t *request, const char *key, const char *text) {
    if (text)
        json_object_set_new(request, key, json_bytes(text, strlen(text)));
}

void request_set_vector(json_t *request, const char *key, const char *const *vector) {
    json_t *array = json_array();
    for (; vector && *vector; vector++)
        json_array_append_new(array, json_bytes(*vector, strlen(*vector)));
    json_object_set_new(request, key, array);
}

int connection_request(SandboxClient *client, json_t *request, Error *err) {
    SCOPED(json_release) json_t *owned = request;
    SCOPED(buffer_release) Buffer line = {0};

    if (client->uploading)
        return error_set(err, -EBUSY, "the connection to the sandbox service is busy with an upload");
    json_append_line(&line, owned);
    if (line.size > WIRE_FRAME_LIMIT)
        return error_set(err, -E2BIG, "the request is larger than the limit of %s", size_text(WIRE_FRAME_LIMIT).text);
    wire_put(&client->wire, FRAME_JSON, line.data, line.size);
    return 0;
}

int connection_take(const Frame *frame, ReplySink sink, json_t **ret_reply, Error *err) {
    if (frame->type == FRAME_DATA && sink.data)
        buffer_append(sink.data, frame->data, frame->size);
    else if (frame->type != FRAME_JSON && sink.command && sink.command->on_output)
        sink.command->on_output(sink.command->userdata, (int) frame->type, frame->data, frame->size);
    if (frame->type != FRAME_JSON)
        return 0;

    SCOPED(json_release) json_t *reply = NULL;
    int r = json_parse(frame->data, frame->size, &reply, err);
    if (r < 0)
        return r;
    if (json_get_text(reply, "error"))
        return error_set(err, -(int) json_get_int(reply, "errno"), "%s", json_get_label(reply, "error"));
    if (ret_reply)
        *ret_reply = MOVE(reply);
    return 1;
}

int connection_reply(SandboxClient *client, ReplySink sink, json_t **ret_reply, Error *err) {
    Frame frame = {0};
    int r = wire_flush(&client->wire, err);
    while (r == 0 && (r = wire_receive(&client->wire, &frame, err)) >= 0)
        r = connection_take(&frame, sink, ret_reply, err);
    return r < 0 ? r : 0;
}

int connection_call(SandboxClient *client, json_t *request, ReplySink sink, json_t **ret_reply, Error *err) {
    int r = connection_request(client, request, err);
    return r < 0 ? r : connection_reply(client, sink, ret_reply, err);
}

static void client_free(SandboxClient *client) {
    wire_release(&client->wire);
    fd_release(&client->service_pid_fd);
    free(client);
}
DEFINE_RELEASE(client_release, SandboxClient, client_free)

/* -EAGAIN if the service hung up first. */
static int greeting_receive(SandboxClient *client, Error *err) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char version = 0;
    struct iovec part = {&version, 1};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control};

    message.msg_controllen = sizeof control;
    if (TEMP_FAILURE_RETRY(recvmsg(client->wire.fd, &message, MSG_CMSG_CLOEXEC)) <= 0)
        return -EAGAIN;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_type == SCM_RIGHTS)
        memcpy(&client->service_pid_fd, CMSG_DATA(header), sizeof(int));
    if (version != WIRE_VERSION)
        return error_set(err, -EPROTO, "darn-sandboxd is of another version than this program; restart it");
    return connection_reply(client, (ReplySink){0}, NULL, err);
}

static int service_start(const char *state, SandboxClient *client, Error *err) {
    int ends[2];
    SCOPED(fd_release) int log_fd = memfd_create("log", MFD_CLOEXEC);
    if (log_fd < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_add(err, -errno, "cannot start the sandbox service");
    client->wire.fd = ends[0];

    SCOPED(memory_release) char *program = process_sibling("darn-sandboxd"), *absolute = path_absolute(state);
    Process process = {
        .argv = (const char *[]){program, "--private", "--state", absolute, NULL}, .directory = "/", .outlive = true};
    pid_t pid = 0;
    int r = process_start(&process, (int[]){ends[1], -1, log_fd}, &pid, err);
    fd_release(&ends[1]);
    if (r < 0)
        return r;
    int status = process_wait(pid);
    r = greeting_receive(client, err);
    if (r != -EAGAIN || status == EXIT_DONE)
        return r;

    char log[4096];
    ssize_t size = pread(log_fd, log, sizeof log - 1, 0);
    log[size > 0 ? size : 0] = '\0';
    log[strcspn(log, "\n")] = '\0';
    if (!log[0])
        return error_set(err, -EIO, "cannot start the sandbox service: it ended with status %d", status);
    return error_set(err, -EIO, "cannot start the sandbox service: %s", text_after(log, "darn-sandboxd: ") ?: log);
}

/* A pool that a guest made would lock out the service of the directory's owner. */
static int service_may_start(const char *state, Error *err) {
    struct stat status;
    if (geteuid() == 0 || stat(state, &status) < 0 || status.st_uid == geteuid())
        return 0;
    return error_set(err, -ECONNREFUSED,
                     "darn-sandboxd is not running in '%s', which is not yours; run `systemctl start darn-sandboxd`, "
                     "or name a folder of yours with --state",
                     state);
}

static int connect_once(const char *state, SandboxClient *client, Error *err) {
    Error cause = {0};
    int r = state_connect(state, WIRE_SOCKET, SOCK_STREAM, &client->wire.fd, &cause);
    if (r == -ECONNREFUSED)
        return (r = service_may_start(state, err)) < 0 ? r : service_start(state, client, err);
    if (r < 0)
        return error_set(err, r, "%s%s", cause.message,
                         r == -EACCES ? " (the sandbox service admits root and the group 'darn')" : "");

    /* Others may be able to write in the state directory, and must not be sent our files. */
    struct ucred peer;
    if (getsockopt(client->wire.fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_add(err, -errno, "cannot identify the sandbox service");
    if (peer.uid != 0 && peer.uid != geteuid())
        return error_set(err, -EPERM, "'%s/" WIRE_SOCKET "' is served by user %u, not by root", state, peer.uid);
    return greeting_receive(client, err);
}

int sandbox_connect(const char *state, SandboxClient **ret_client, Error *err) {
    for (int attempt = 0; attempt < CONNECT_ATTEMPTS; attempt++) {
        SCOPED(client_release) SandboxClient *client = xalloc(sizeof *client);
        client->wire.fd = client->service_pid_fd = -1;

        int r = connect_once(state, client, err);
        if (r >= 0)
            *ret_client = MOVE(client);
        if (r != -EAGAIN)
            return r;
    }
    return error_set(err, -ECONNRESET, "the sandbox service in '%s' keeps hanging up", state);
}

int sandbox_descriptor(const SandboxClient *client) {
    return client->wire.fd;
}

void sandbox_disconnect(SandboxClient *client) {
    if (!client)
        return;

    SCOPED(json_release) json_t *reply = NULL;

    if (connection_call(client, request_new("close", NULL), (ReplySink){0}, &reply,
                        IGNORE_ERROR("we hang up anyway")) >= 0 &&
        json_get_bool(reply, "stopping") && client->service_pid_fd >= 0)
        (void) fd_is_ready(client->service_pid_fd, POLLIN, -1);
    client_free(client);
}
