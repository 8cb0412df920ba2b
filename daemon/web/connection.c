#include "web/connection.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/quantity.h"

#define LINGER_USEC (5 * USEC_PER_SEC)

static void lingering_end(Lingering *socket) {
    socket->input = sd_event_source_disable_unref(socket->input);
    socket->deadline = sd_event_source_disable_unref(socket->deadline);
}

static int on_linger_input(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    char dropped[65536];
    ssize_t size = recv(fd, dropped, sizeof dropped, MSG_DONTWAIT);

    (void) source;
    (void) events;
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        lingering_end(userdata);
    return 0;
}

static int on_linger_end(sd_event_source *source, uint64_t usec, void *userdata) {
    (void) source;
    (void) usec;
    lingering_end(userdata);
    return 0;
}

/* Takes the non-blocking socket, and closes it in the end. */
static void linger_add(Linger *linger, sd_event *event, int fd) {
    Lingering *socket = linger->sockets;

    while (socket < linger->sockets + LINGER_LIMIT && socket->input)
        socket++;
    (void) shutdown(fd, SHUT_WR);
    if (socket == linger->sockets + LINGER_LIMIT ||
        sd_event_add_io(event, &socket->input, fd, EPOLLIN, on_linger_input, socket) < 0) {
        (void) close(fd);
        return;
    }
    (void) sd_event_source_set_io_fd_own(socket->input, true);
    if (sd_event_add_time_relative(event, &socket->deadline, CLOCK_MONOTONIC, LINGER_USEC, 0, on_linger_end, socket) <
        0)
        lingering_end(socket);
}

void linger_release(Linger *linger) {
    for (size_t i = 0; i < LINGER_LIMIT; i++)
        lingering_end(&linger->sockets[i]);
}

/* A request gets this long, and more as its body arrives, but never has more in hand. A timeout on silence alone would
 * let a trickle stay for ever, and time saved up would let a large body stall and keep its memory. */
#define REQUEST_USEC (10 * USEC_PER_SEC)
#define SLOWEST_BYTES_PER_SEC (16 * KIB)
/* Every body may have this much, so that large ones cannot crowd out ordinary events. The rest is shared. */
#define OWN_BYTES (128 * KIB)
#define SHARED_BYTES (50 * MIB)
#define RETRY_AFTER_SECONDS "30"
#define LOGS_PER_MINUTE 30

struct Connection {
    Connections *all;
    struct MHD_Connection *http;
    int fd;
    int refused_fd; /* A copy that outlives libmicrohttpd's, once a request was refused before its end. */
    sd_event_source *deadline;
    uint64_t deadline_usec;
    Connection *next; /* Of those that wait. */
    bool arriving;

    /* Zeroed between requests. */
    Route route;
    Buffer body;
    bool whole;
    Reply reply; /* Once it has a status, the rest of the body is dropped. */
};

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata) {
    const Connection *connection = userdata;

    (void) source;
    (void) usec;
    (void) shutdown(connection->fd, SHUT_RDWR);
    return 0;
}

static void deadline_set(Connection *connection, uint64_t usec) {
    connection->deadline_usec = usec;
    if (connection->deadline)
        (void) sd_event_source_set_time(connection->deadline, usec);
}

static uint64_t usec_earned_by(size_t size) {
    return size * USEC_PER_SEC / SLOWEST_BYTES_PER_SEC;
}

static size_t shared_part(size_t size) {
    return size > OWN_BYTES ? size - OWN_BYTES : 0;
}

static void body_drop(Connection *connection) {
    connection->all->shared_used -= shared_part(connection->body.size);
    buffer_release(&connection->body);
}

static void arriving_set(Connection *connection, bool arriving) {
    connection->all->arriving += arriving - connection->arriving;
    connection->arriving = arriving;
}

void connection_reset(Connection *connection) {
    arriving_set(connection, false);
    body_drop(connection);
    route_clear(&connection->route);
    connection->whole = false;
    reply_release(&connection->reply);
    deadline_set(connection, monotonic_usec() + REQUEST_USEC);
}

Connection *connection_open(Connections *all, struct MHD_Connection *http) {
    Connection *connection = xalloc(sizeof *connection);
    int fd = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

    *connection = (Connection){.all = all, .http = http, .fd = fd, .refused_fd = -1};
    if (sd_event_add_time(all->event, &connection->deadline, CLOCK_MONOTONIC, UINT64_MAX, 0, on_deadline, connection) <
        0)
        (void) shutdown(fd, SHUT_RDWR);
    connection_reset(connection);
    arriving_set(connection, true);
    return connection;
}

void connection_close(Connection *connection) {
    connection_reset(connection);
    if (connection->refused_fd >= 0)
        linger_add(&connection->all->linger, connection->all->event, connection->refused_fd);
    sd_event_source_disable_unref(connection->deadline);
    free(connection);
}

static void refusal_log(Connections *all, const char *method, const char *path, const Reply *reply) {
    if (reply->status < MHD_HTTP_BAD_REQUEST || reply->is_routine)
        return;
    if (monotonic_usec() >= all->log_window_end) {
        all->log_window_end = monotonic_usec() + USEC_PER_MINUTE;
        all->log_count = 0;
    }
    if (all->log_count < LOGS_PER_MINUTE)
        log_warning("%.10s %.160s: %u: %s%s", method, path, reply->status,
                    reply->private_cause ? reply->private_cause : json_get_label(reply->body, "error"),
                    ++all->log_count == LOGS_PER_MINUTE ? " (further refusals in this minute are not logged)" : "");
}

/* On every reply, unless it has its own. */
static const char *const guard_headers[][2] = {
    {"Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'"},
    {"Cache-Control", "no-store"},
    {"X-Content-Type-Options", "nosniff"},
    {"X-Frame-Options", "DENY"},
    {"Referrer-Policy", "same-origin"},
    {"Cross-Origin-Opener-Policy", "same-origin"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
};

static bool headers_add(struct MHD_Response *response, const Reply *reply) {
    bool added = !reply->type || MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->type);

    for (size_t i = 0; added && i + 1 < reply->headers.count; i += 2)
        added = MHD_add_response_header(response, reply->headers.items[i], reply->headers.items[i + 1]);
    for (size_t i = 0; added && i < COUNT_OF(guard_headers); i++)
        if (!MHD_get_response_header(response, guard_headers[i][0]))
            added = MHD_add_response_header(response, guard_headers[i][0], guard_headers[i][1]);
    if (added && reply->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        added = MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, RETRY_AFTER_SECONDS);
    return added;
}

static enum MHD_Result reply_queue(Connection *connection) {
    Reply *reply = &connection->reply;

    if (!reply->type && reply->body) {
        reply->type = "application/json";
        buffer_release(&reply->content);
        json_append_line(&reply->content, reply->body);
    }
    /* The time that answering took is not the client's to answer for. */
    deadline_set(connection, monotonic_usec() + REQUEST_USEC + usec_earned_by(reply->content.size));

    struct MHD_Response *response =
        MHD_create_response_from_buffer(reply->content.size, reply->content.data, MHD_RESPMEM_MUST_FREE);
    if (!response)
        return MHD_NO;
    reply->content = (Buffer){0};
    enum MHD_Result result =
        headers_add(response, reply) ? MHD_queue_response(connection->http, reply->status, response) : MHD_NO;
    MHD_destroy_response(response);
    return result;
}

/* libmicrohttpd queues no reply in the middle of a body, so this one is written to the socket, which is then closed.
 * Never under TLS. */
static enum MHD_Result reply_interrupt(const Connection *connection) {
    const Reply *reply = &connection->reply;
    SCOPED(buffer_release) Buffer body = {0}, whole = {0};

    json_append_line(&body, reply->body);
    buffer_printf(&whole, "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: application/json\r\n", reply->status,
                  MHD_get_reason_phrase_for(reply->status));
    if (reply->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        buffer_puts(&whole, "Retry-After: " RETRY_AFTER_SECONDS "\r\n");
    buffer_printf(&whole, "Content-Length: %zu\r\n\r\n%s", body.size, body.data);
    (void) send(connection->fd, whole.data, whole.size, MSG_NOSIGNAL | MSG_DONTWAIT);
    return MHD_NO;
}

static const char *header_find(void *http, const char *name) {
    return MHD_lookup_connection_value(http, MHD_HEADER_KIND, name);
}

static bool connection_is_encrypted(const Connection *connection) {
    return MHD_get_connection_info(connection->http, MHD_CONNECTION_INFO_GNUTLS_SESSION) != NULL;
}

/* Whether the body may grow to that size now. Nothing is set aside: announcing a size costs a stranger nothing. */
static bool size_accept(Connection *connection, uint64_t size) {
    if (size > connection->route.body_limit)
        reply_error(&connection->reply, MHD_HTTP_CONTENT_TOO_LARGE, "the body is too large: the limit is %zu bytes",
                    connection->route.body_limit);
    else if (connection->all->shared_used - shared_part(connection->body.size) + shared_part(size) > SHARED_BYTES)
        reply_error(&connection->reply, MHD_HTTP_SERVICE_UNAVAILABLE, "too many large requests are arriving at once");
    return connection->reply.status == 0;
}

static void refusal_prepare(Connection *connection, const char *method, const char *path) {
    body_drop(connection);
    fd_release(&connection->refused_fd);
    connection->refused_fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 3);
    refusal_log(connection->all, method, path, &connection->reply);
}

static enum MHD_Result head_serve(Connection *connection, const char *method, const char *path) {
    const char *length = header_find(connection->http, MHD_HTTP_HEADER_CONTENT_LENGTH);
    const Request head = {.method = method, .path = path, .content = {NULL, header_find, connection->http}};
    const Site *site = &connection->all->site;

    if (route_find(site, method, path, &connection->route, &connection->reply) &&
        (!connection->route.admit || connection->route.admit(site, &head, &connection->reply)) &&
        size_accept(connection, length ? strtoull(length, NULL, 10) : 0))
        return MHD_YES;
    refusal_prepare(connection, method, path);
    return reply_queue(connection);
}

/* Under TLS, a refusal waits for the end of the body, which earns no more time. */
static enum MHD_Result piece_serve(Connection *connection, const char *method, const char *path, const char *data,
                                   size_t size) {
    Buffer *body = &connection->body;

    if (connection->reply.status != 0)
        return MHD_YES;
    if (!size_accept(connection, body->size + size)) {
        body_drop(connection);
        if (connection_is_encrypted(connection))
            return MHD_YES;
        refusal_prepare(connection, method, path);
        return reply_interrupt(connection);
    }
    connection->all->shared_used += shared_part(body->size + size) - shared_part(body->size);
    buffer_append(body, data, size);
    deadline_set(connection, MIN(connection->deadline_usec + usec_earned_by(size), monotonic_usec() + REQUEST_USEC));
    return MHD_YES;
}

static void on_late_reply(void *userdata, Reply *reply) {
    Connection *connection = userdata;

    LIST_UNLINK(&connection->all->waiting, connection);
    connection->reply = *reply;
    *reply = (Reply){0};
    MHD_resume_connection(connection->http);
    (void) sd_event_source_set_time(connection->all->wake, 0);
    (void) sd_event_source_set_enabled(connection->all->wake, SD_EVENT_ONESHOT);
}

/* Called again once a late reply is there. */
static enum MHD_Result end_serve(Connection *connection, const char *method, const char *path) {
    char address[INET6_ADDRSTRLEN] = "";
    const struct sockaddr *client =
        MHD_get_connection_info(connection->http, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    const Request request = {
        .method = method,
        .path = path,
        .content = {&connection->body, header_find, connection->http},
        .responder = {on_late_reply, connection},
        .http = connection->http,
        .address = address,
    };

    if (client)
        (void) getnameinfo(client,
                           client->sa_family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in),
                           address, sizeof address, NULL, 0, NI_NUMERICHOST);
    if (connection->reply.status == 0 && connection->all->stopping)
        reply_error(&connection->reply, MHD_HTTP_SERVICE_UNAVAILABLE, "darnd is stopping");
    if (connection->reply.status == 0)
        connection->route.answer(&connection->all->site, &connection->route, &request, &connection->reply);
    body_drop(connection);
    if (connection->reply.status != 0) {
        refusal_log(connection->all, method, path, &connection->reply);
        return reply_queue(connection);
    }
    connection->next = connection->all->waiting;
    connection->all->waiting = connection;
    deadline_set(connection, UINT64_MAX);
    MHD_suspend_connection(connection->http);
    return MHD_YES;
}

enum MHD_Result connection_serve(Connection *connection, const char *method, const char *path, const char *data,
                                 size_t *size) {
    size_t piece_size = *size;

    *size = 0;
    arriving_set(connection, !connection->whole);
    if (!connection->route.answer)
        return head_serve(connection, method, path);
    if (piece_size > 0)
        return piece_serve(connection, method, path, data, piece_size);
    /* libmicrohttpd calls again at once. Suspended in this first call, it would resume by reading, and so drop a client
     * that has shut its sending side and waits for the reply. */
    if (!connection->whole) {
        connection->whole = true;
        return MHD_YES;
    }
    return end_serve(connection, method, path);
}

void connections_dismiss(Connections *all) {
    while (all->waiting) {
        Reply reply = {0};
        reply_error(&reply, MHD_HTTP_SERVICE_UNAVAILABLE, "darnd is stopping");
        on_late_reply(all->waiting, &reply);
    }
}
