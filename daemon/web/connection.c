#include "web/connection.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/quantity.h"

/* A request gets this long, and more as its body arrives: a timeout on silence alone would let a trickle stay for ever.
 */
#define REQUEST_USEC (10 * USEC_PER_SEC)
#define SLOWEST_BYTES_PER_SEC (16 * KIB)
#define BUFFERED_LIMIT (32 * MIB)
#define RETRY_AFTER_SECONDS "30"
#define LOGS_PER_MINUTE 30

struct Connection {
    Connections *all;
    struct MHD_Connection *http;
    int fd;
    int refused_fd; /* A copy that outlives libmicrohttpd's, once a request was refused before its end. */
    sd_event_source *deadline;
    uint64_t started_usec;
    Route route; /* Zeroed between requests. */
    Buffer body;
};

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata) {
    const Connection *connection = userdata;

    (void) source;
    (void) usec;
    (void) shutdown(connection->fd, SHUT_RDWR);
    return 0;
}

static void deadline_update(const Connection *connection) {
    uint64_t earned_usec = connection->body.size * USEC_PER_SEC / SLOWEST_BYTES_PER_SEC;

    if (connection->deadline)
        (void) sd_event_source_set_time(connection->deadline, connection->started_usec + REQUEST_USEC + earned_usec);
}

void connection_reset(Connection *connection) {
    connection->all->buffered -= connection->body.size;
    buffer_release(&connection->body);
    connection->route = (Route){0};
    connection->started_usec = monotonic_usec();
    deadline_update(connection);
}

Connection *connection_open(Connections *all, struct MHD_Connection *http) {
    Connection *connection = xalloc(sizeof *connection);
    int fd = MHD_get_connection_info(http, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

    *connection = (Connection){.all = all, .http = http, .fd = fd, .refused_fd = -1};
    if (sd_event_add_time(all->event, &connection->deadline, CLOCK_MONOTONIC, UINT64_MAX, 0, on_deadline, connection) <
        0)
        (void) shutdown(fd, SHUT_RDWR);
    connection_reset(connection);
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
    if (reply->status < MHD_HTTP_BAD_REQUEST)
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

static enum MHD_Result reply_queue(const Connection *connection, const Reply *reply) {
    SCOPED(buffer_release) Buffer text = {0};

    json_append_line(&text, reply->body);
    struct MHD_Response *response = MHD_create_response_from_buffer(text.size, text.data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, "application/json");
    if (reply->allow)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, reply->allow);
    if (reply->status == MHD_HTTP_SERVICE_UNAVAILABLE)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, RETRY_AFTER_SECONDS);

    enum MHD_Result result = MHD_queue_response(connection->http, reply->status, response);
    MHD_destroy_response(response);
    return result;
}

/* libmicrohttpd queues no reply in the middle of a body, so this one is written to the socket, which is then closed. */
static enum MHD_Result reply_interrupt(const Connection *connection, const Reply *reply) {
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

static bool size_accept(const Connection *connection, uint64_t size, Reply *ret_reply) {
    if (size > connection->route.body_limit)
        reply_error(ret_reply, MHD_HTTP_CONTENT_TOO_LARGE, "the body is too large: the limit is %zu bytes",
                    connection->route.body_limit);
    return size <= connection->route.body_limit;
}

static bool head_accept(Connection *connection, const char *method, const char *path, Reply *ret_reply) {
    const char *length = header_find(connection->http, MHD_HTTP_HEADER_CONTENT_LENGTH);

    return route_find(&connection->all->site, method, path, &connection->route, ret_reply) &&
           size_accept(connection, length ? strtoull(length, NULL, 10) : 0, ret_reply);
}

static bool piece_accept(Connection *connection, const char *data, size_t size, Reply *ret_reply) {
    if (!size_accept(connection, connection->body.size + size, ret_reply))
        return false;
    if (connection->all->buffered + size > BUFFERED_LIMIT) {
        reply_error(ret_reply, MHD_HTTP_SERVICE_UNAVAILABLE, "too many large requests are arriving at once");
        return false;
    }
    buffer_append(&connection->body, data, size);
    connection->all->buffered += size;
    deadline_update(connection);
    return true;
}

enum MHD_Result connection_serve(Connection *connection, const char *method, const char *path, const char *data,
                                 size_t *size) {
    SCOPED(reply_release) Reply reply = {0};
    bool at_head = !connection->route.answer, in_body = !at_head && *size > 0;

    if (at_head || in_body) {
        bool accepted =
            at_head ? head_accept(connection, method, path, &reply) : piece_accept(connection, data, *size, &reply);
        *size = 0;
        if (accepted)
            return MHD_YES;
        fd_release(&connection->refused_fd);
        connection->refused_fd = fcntl(connection->fd, F_DUPFD_CLOEXEC, 3);
    } else {
        const HookRequest request = {&connection->body, header_find, connection->http};
        connection->route.answer(&connection->all->site, &connection->route, &request, &reply);
        /* The time that storing took is not the client's to answer for. */
        connection->started_usec = monotonic_usec();
        deadline_update(connection);
    }
    refusal_log(connection->all, method, path, &reply);
    return in_body ? reply_interrupt(connection, &reply) : reply_queue(connection, &reply);
}
