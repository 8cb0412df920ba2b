#include "gateway/proxy/forward.h"

#include <curl/curl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/quantity.h"
#include "base/text.h"
#include "gateway/proxy/dated.h"

#define REPLY_HEAD_LIMIT (128 * KIB)
#define CONNECT_TIMEOUT_SEC 30L

typedef struct Exchange {
    Stream *client;
    ProxyRequest *request;
    Traffic *traffic;
    const CredentialRoute *route; /* NULL for a plain request. */
    Forwarding *how;
    CURL *curl;
    Error dial_failure;
    struct curl_slist *headers;
    uint64_t active_usec;
    bool bad_body;
    Reading reading;

    Buffer head, length, body; /* 'length' is the server's Content-Length line. */
    bool coded, replied, chunked, collects;
} Exchange;

static CURL *transfer_take(Transfers *transfers) {
    HOLD(&transfers->lock);
    return transfers->idle_count > 0 ? transfers->idle[--transfers->idle_count] : curl_easy_init();
}

static bool transfer_keep(Transfers *transfers, CURL *curl) {
    HOLD(&transfers->lock);
    if (!curl || transfers->idle_count == COUNT_OF(transfers->idle))
        return false;
    curl_easy_reset(curl);
    transfers->idle[transfers->idle_count++] = curl;
    return true;
}

void transfers_release(Transfers *transfers) {
    while (transfers->idle_count > 0)
        curl_easy_cleanup(transfers->idle[--transfers->idle_count]);
    buffer_release(&transfers->trusted);
}

static Exchange exchange_begin(Stream *client, ProxyRequest *request, Forwarding *how) {
    CURL *curl = how->secure ? transfer_take(how->transfers) : curl_easy_init();
    return (Exchange){client, request, how->traffic, how->route, how, .curl = curl};
}

static void exchange_release(Exchange *exchange) {
    reading_end(&exchange->reading);
    if (!exchange->how->secure || !transfer_keep(exchange->how->transfers, exchange->curl))
        curl_easy_cleanup(exchange->curl);
    curl_slist_free_all(exchange->headers);
    buffer_release(&exchange->head);
    buffer_release(&exchange->length);
    buffer_release(&exchange->body);
}

static size_t on_request_body(char *data, size_t one, size_t size, void *userdata) {
    Exchange *exchange = userdata;
    ssize_t got = request_read_body(exchange->request, exchange->client, data, one * size);

    exchange->bad_body = got < 0;
    if (got < 0)
        return CURL_READFUNC_ABORT;
    exchange->active_usec = monotonic_usec();
    exchange->traffic->sent += (uint64_t) got;
    exchange->reading.sent += (uint64_t) got;
    return (size_t) got;
}

static int head_send(Exchange *exchange) {
    Buffer *head = &exchange->head;
    long status = 0;

    curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status < 200) {
        buffer_release(head);
        buffer_release(&exchange->length);
        return 0;
    }
    exchange->reading.status = status;
    exchange->collects = status == 200 && exchange->how->wanted_type;
    if (exchange->collects)
        return 0;
    bool empty = status == 204 || status == 304 || text_equal(exchange->request->method, "HEAD");
    bool sized = exchange->length.size > 0 && !exchange->coded;
    exchange->chunked = !empty && !sized && !exchange->request->old_version;
    buffer_puts(head, sized ? exchange->length.data : exchange->chunked ? "Transfer-Encoding: chunked\r\n" : "");
    buffer_puts(head, exchange->request->may_persist ? "\r\n" : "Connection: close\r\n\r\n");
    if (exchange->route)
        (void) route_mask(exchange->route, head);
    exchange->replied = true;
    return stream_write(exchange->client, head->data, head->size);
}

static size_t on_reply_line(char *data, size_t one, size_t size, void *userdata) {
    Exchange *exchange = userdata;
    SCOPED(memory_release) char *line = xstrndup(data, one * size);

    exchange->traffic->received += size;
    line[strcspn(line, "\r\n")] = '\0';
    if (exchange->replied || exchange->collects)
        return size; /* A trailer. */
    if (!*line)
        return head_send(exchange) < 0 ? 0 : size;

    if (exchange->head.size == 0)
        buffer_printf(&exchange->head, "HTTP/1.1%s\r\n", line + strcspn(line, " "));
    else if (HEADER_IS(line, "Transfer-Encoding:"))
        exchange->coded = true;
    else if (HEADER_IS(line, "Content-Length:"))
        buffer_printf(&exchange->length, "%s\r\n", line);
    else if (!header_is_hop(line) && !(exchange->route && HEADER_IS(line, "Set-Cookie:")))
        buffer_printf(&exchange->head, "%s\r\n", line);
    return exchange->head.size + exchange->length.size > REPLY_HEAD_LIMIT ? 0 : size;
}

static int body_send(Exchange *exchange, size_t size) {
    SCOPED(buffer_release) Buffer piece = {0};

    if (size == 0)
        return 0;
    reading_feed(&exchange->reading, exchange->body.data, size);
    if (exchange->chunked)
        buffer_printf(&piece, "%zx\r\n", size);
    buffer_append(&piece, exchange->body.data, size);
    buffer_puts(&piece, exchange->chunked ? "\r\n" : "");
    buffer_consume(&exchange->body, size);
    return stream_write(exchange->client, piece.data, piece.size);
}

static size_t on_reply_body(char *data, size_t one, size_t size, void *userdata) {
    Exchange *exchange = userdata;

    exchange->traffic->received += size;
    buffer_append(&exchange->body, data, one * size);
    exchange->active_usec = monotonic_usec();
    if (exchange->collects)
        return exchange->body.size > INDEX_LIMIT ? 0 : size;
    size_t held = exchange->route ? route_mask(exchange->route, &exchange->body) : 0;
    int r = exchange->replied ? body_send(exchange, exchange->body.size - held) : -EPROTO;
    exchange->active_usec = monotonic_usec();
    return r < 0 ? 0 : size;
}

/* Gives up on a silent server, and on one whose client has gone. */
static int on_progress(void *userdata, curl_off_t to_receive, curl_off_t received, curl_off_t to_send,
                       curl_off_t sent) {
    const Exchange *exchange = userdata;

    (void) to_receive, (void) received, (void) to_send, (void) sent;
    return monotonic_usec() - exchange->active_usec > exchange->client->idle_usec ||
           fd_wait(exchange->client->fd, 0, 0) == 0;
}

static void header_add(Exchange *exchange, const char *header) {
    exchange->headers = curl_slist_append(exchange->headers, header);
    if (!exchange->headers)
        abort();
}

static void headers_add(Exchange *exchange) {
    FOR_EACH_STRING (header, &exchange->request->headers) {
        if (exchange->route && route_drops_header(exchange->route, header))
            continue;
        if (exchange->how->wanted_type && HEADER_IS(header, "Accept:", "Accept-Encoding:", "If-", "Range:"))
            continue;
        /* libcurl spells a header with no value "Name;", and takes "Name:" as an order to leave its own out. */
        size_t name = token_length(header);
        SCOPED(memory_release) char *line = header[name + 2] ? xstrdup(header) : xformat("%.*s;", (int) name, header);
        header_add(exchange, line);
        exchange->traffic->sent += strlen(header);
    }
    const char *type = exchange->how->wanted_type;
    SCOPED(memory_release) char *accept = type ? xformat("Accept: %s, */*;q=0.1", type) : xstrdup("Accept:");
    header_add(exchange, accept);
    header_add(exchange, "Expect:");
    if (!exchange->how->secure)
        header_add(exchange, "Connection: close");
}

static void options_set(Exchange *exchange) {
    const ProxyRequest *request = exchange->request;
    const Buffer *trusted = &exchange->how->transfers->trusted;
    struct curl_blob authorities = {trusted->data, trusted->size, CURL_BLOB_NOCOPY};
    CURL *curl = exchange->curl;

    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    if (trusted->size > 0)
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &authorities);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long) CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SEC);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, exchange->headers);
    curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, on_reply_line);
    curl_easy_setopt(curl, CURLOPT_HEADERDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_reply_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, exchange);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (text_equal(request->method, "HEAD")) {
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    } else if (request->has_body) {
        curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
        curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE, request->chunked ? -1 : (curl_off_t) request->remaining);
        curl_easy_setopt(curl, CURLOPT_READFUNCTION, on_request_body);
        curl_easy_setopt(curl, CURLOPT_READDATA, exchange);
    }
}

static int exchange_run(Exchange *exchange, const char *url, Error *err) {
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n", last_chunk[] = "0\r\n\r\n";

    if (!exchange->curl || curl_easy_setopt(exchange->curl, CURLOPT_URL, url) != CURLE_OK)
        return error_set(err, -EIO, "libcurl cannot start");
    if (exchange->route && exchange->route->credential.size > 0)
        header_add(exchange, exchange->route->credential.data);
    headers_add(exchange);
    options_set(exchange);
    if (exchange->request->expects_continue)
        (void) stream_write(exchange->client, go_on, strlen(go_on));
    exchange->traffic->sent += strlen(exchange->request->path);
    exchange->active_usec = monotonic_usec();

    CURLcode code = curl_easy_perform(exchange->curl);
    if (exchange->replied) {
        bool whole = code == CURLE_OK && body_send(exchange, exchange->body.size) >= 0 &&
                     (!exchange->chunked || stream_write(exchange->client, last_chunk, strlen(last_chunk)) >= 0);
        exchange->request->persists = whole && exchange->request->may_persist;
        return 0;
    }
    if (exchange->collects && code == CURLE_OK) {
        if (exchange->route)
            (void) route_mask(exchange->route, &exchange->body);
        exchange->how->document = MOVE(exchange->body);
        return 1;
    }
    if (exchange->body.size > INDEX_LIMIT)
        return error_set(err, -EFBIG, "its index is larger than %s", size_text(INDEX_LIMIT).text);
    if (exchange->dial_failure.code)
        return (*err = exchange->dial_failure).code;
    if (exchange->bad_body)
        return error_set(err, -EBADMSG, "the request's body is malformed or incomplete");
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return error_set(err, -ETIMEDOUT, "no answer within %s", duration_text(exchange->client->idle_usec).text);
    return error_set(err, -EIO, "%s", curl_easy_strerror(code == CURLE_OK ? CURLE_WEIRD_SERVER_REPLY : code));
}

static curl_socket_t on_open_socket(void *userdata, curlsocktype purpose, struct curl_sockaddr *address) {
    Exchange *exchange = userdata;
    int fd = -1;

    (void) purpose, (void) address;
    return dial(&exchange->how->destination, &fd, &exchange->dial_failure) < 0 ? CURL_SOCKET_BAD : fd;
}

static int on_socket_options(void *userdata, curl_socket_t fd, curlsocktype purpose) {
    (void) userdata, (void) fd, (void) purpose;
    return CURL_SOCKOPT_ALREADY_CONNECTED;
}

DEFINE_RELEASE(list_release, struct curl_slist, curl_slist_free_all)

int forward_host(Stream *client, ProxyRequest *request, Forwarding *how, Error *err) {
    SCOPED(list_release) struct curl_slist *nowhere = curl_slist_append(NULL, "::0.0.0.0:");
    SCOPED(exchange_release) Exchange exchange = exchange_begin(client, request, how);
    SCOPED(memory_release) char *authority = endpoint_text(&request->target);

    if (request->target.port == (how->secure ? 443 : 80))
        *strrchr(authority, ':') = '\0';
    SCOPED(memory_release) char *origin = xformat("%s://%s", how->secure ? "https" : "http", authority);
    SCOPED(memory_release) char *url = xformat("%s%s", origin, request->path);
    if (how->wanted_type)
        curl_easy_setopt(exchange.curl, CURLOPT_ACCEPT_ENCODING, "");
    /* Proxies rarely give tunnels to the port of plain HTTP. */
    if (how->destination.proxy && !how->secure) {
        curl_easy_setopt(exchange.curl, CURLOPT_PROXY, how->destination.proxy);
        curl_easy_setopt(exchange.curl, CURLOPT_REQUEST_TARGET, url);
        int r = dial(&how->destination, NULL, err);
        return r < 0 ? r : exchange_run(&exchange, origin, err);
    }
    /* libcurl gets a connected socket and nothing to resolve, so it cannot reach any other address. */
    curl_easy_setopt(exchange.curl, CURLOPT_PROXY, "");
    curl_easy_setopt(exchange.curl, CURLOPT_CONNECT_TO, nowhere);
    curl_easy_setopt(exchange.curl, CURLOPT_REQUEST_TARGET, request->path);
    curl_easy_setopt(exchange.curl, CURLOPT_OPENSOCKETFUNCTION, on_open_socket);
    curl_easy_setopt(exchange.curl, CURLOPT_OPENSOCKETDATA, &exchange);
    curl_easy_setopt(exchange.curl, CURLOPT_SOCKOPTFUNCTION, on_socket_options);
    return exchange_run(&exchange, origin, err);
}

int forward_route(Stream *client, ProxyRequest *request, Forwarding *how, const char *rest, Error *err) {
    SCOPED(exchange_release) Exchange exchange = exchange_begin(client, request, how);
    SCOPED(memory_release) char *url = xformat("%s%s", how->route->url, rest);

    exchange.reading.meter = how->route->meter;
    curl_easy_setopt(exchange.curl, CURLOPT_PROXY, how->destination.proxy ?: "");
    return exchange_run(&exchange, url, err);
}

typedef struct Direction {
    int from, to;
    Buffer held; /* Nothing more is read while this waits to be written. */
    _Atomic uint64_t *total;
    bool ended;
} Direction;

static struct pollfd direction_awaits(const Direction *direction) {
    if (direction->held.size > 0)
        return (struct pollfd){direction->to, POLLOUT, 0};
    return (struct pollfd){direction->ended ? -1 : direction->from, POLLIN, 0};
}

static bool direction_step(Direction *direction) {
    if (direction->held.size == 0) {
        char chunk[64 * KIB];
        ssize_t got = recv(direction->from, chunk, sizeof chunk, MSG_DONTWAIT);
        if (got < 0)
            return errno == EAGAIN;
        if (got == 0) {
            (void) shutdown(direction->to, SHUT_WR);
            return direction->ended = true;
        }
        *direction->total += (uint64_t) got;
        buffer_append(&direction->held, chunk, (size_t) got);
    }
    ssize_t sent = send(direction->to, direction->held.data, direction->held.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0)
        buffer_consume(&direction->held, (size_t) sent);
    return sent >= 0 || errno == EAGAIN;
}

void forward_tunnel(Stream *client, int server, Traffic *traffic) {
    Direction out = {.from = client->fd, .to = server, .held = MOVE(client->pending), .total = &traffic->sent};
    Direction in = {.from = server, .to = client->fd, .total = &traffic->received};

    traffic->sent += out.held.size;
    while (!out.ended || !in.ended) {
        /* The third entry notices a client that has gone altogether, while the server says nothing. */
        struct pollfd fds[] = {direction_awaits(&out), direction_awaits(&in), {out.ended ? client->fd : -1, 0, 0}};
        if (poll(fds, COUNT_OF(fds), (int) (client->idle_usec / USEC_PER_MSEC)) <= 0 || fds[2].revents)
            break;
        /* A server that stops reading may still have an answer on its way. */
        if (fds[0].revents && !direction_step(&out)) {
            buffer_release(&out.held);
            out.ended = true;
        }
        if (fds[1].revents && !direction_step(&in))
            break;
    }
    buffer_release(&out.held);
    buffer_release(&in.held);
}
