#include "gateway/proxy/request.h"

#include <strings.h>
#include <sys/param.h>

#include "base/quantity.h"
#include "base/text.h"
#include "gateway/gateway.h"

#define CHUNK_LINE_LIMIT 1024

size_t token_length(const char *text) {
    return strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789!#$%&'*+-.^_`|~");
}

bool header_is_any(const char *header, const char *const *names) {
    for (; *names; names++)
        if (strncasecmp(header, *names, strlen(*names)) == 0)
            return true;
    return false;
}

bool header_is_hop(const char *header) {
    return HEADER_IS(header, "Connection:", "Keep-Alive:", "Proxy-",
                     "TE:", "Trailer:", "Transfer-Encoding:", "Upgrade:", "HTTP2-Settings:");
}

static int target_parse(const char *target, ProxyRequest *request, Error *err) {
    if (TEXT_IS_ANY(request->method, "CONNECT", SANDBOX_METHOD_NAME, SANDBOX_METHOD_CARRY)) {
        request->kind = REQUEST_TUNNEL;
        if (!endpoint_parse(target, &request->target) || request->target.port == 0)
            return error_set(err, -EBADMSG, "CONNECT needs HOST:PORT");
        return 0;
    }

    request->kind = REQUEST_ROUTE;
    if (*target != '/') {
        if (strncasecmp(target, "http://", strlen("http://")) != 0)
            return error_set(err, -EBADMSG, "the target is no http:// URL; anything else needs CONNECT");
        target += strlen("http://");
        SCOPED(memory_release) char *authority = xstrndup(target, strcspn(target, "/?"));
        if (!endpoint_parse(authority, &request->target))
            return error_set(err, -EBADMSG, "the URL has no valid host");
        if (request->target.port == 0)
            request->target.port = 80;
        if (request->target.port != GATEWAY_PORT || !text_equal(request->target.host, GATEWAY_HOST))
            request->kind = REQUEST_PLAIN;
        target += strlen(authority);
    }
    request->path = xformat("%s%s", *target == '/' ? "" : "/", target);
    return 0;
}

static int first_line_parse(char *line, ProxyRequest *request, Error *err) {
    const char *method = strsep(&line, " "), *target = strsep(&line, " ");

    request->old_version = text_equal(line, "HTTP/1.0");
    if ((!request->old_version && !text_equal(line, "HTTP/1.1")) || !*method || method[token_length(method)] ||
        strlen(method) >= sizeof request->method || strpbrk(target, "\t#"))
        return error_set(err, -EBADMSG, "the first line is not METHOD TARGET HTTP/1.1");
    memcpy(request->method, method, strlen(method) + 1);
    return target_parse(target, request, err);
}

static int header_parse(char *line, ProxyRequest *request, Error *err) {
    size_t length = token_length(line);
    if (length == 0 || line[length] != ':')
        return error_set(err, -EBADMSG, "a header is not NAME: VALUE");
    char *value = line + length + 1;
    value += strspn(value, " \t");
    for (char *end = value + strlen(value); end > value && (end[-1] == ' ' || end[-1] == '\t');)
        *--end = '\0';

    bool sized = HEADER_IS(line, "Content-Length:");
    bool coded = HEADER_IS(line, "Transfer-Encoding:");
    if (sized || coded) {
        size_t digits = strspn(value, "0123456789");
        bool valid = sized ? digits > 0 && digits <= 18 && !value[digits]
                           : strcasecmp(value, "chunked") == 0 && !request->old_version;
        if (!valid || request->has_body)
            return error_set(err, -EBADMSG, "a body needs one Content-Length, or else Transfer-Encoding: chunked");
        request->has_body = true;
        request->chunked = coded;
        request->remaining = sized ? strtoull(value, NULL, 10) : 0;
    } else if (HEADER_IS(line, "Expect:")) {
        request->expects_continue = !request->old_version;
    } else if (HEADER_IS(line, "Connection:")) {
        request->wants_close |= strcasestr(value, "close") != NULL;
    } else if (!header_is_hop(line) && !HEADER_IS(line, "Host:")) {
        strings_adopt(&request->headers, xformat("%.*s: %s", (int) length, line, value));
    }
    return 0;
}

int request_parse(const char *head, size_t size, ProxyRequest *request, Error *err) {
    if (size > REQUEST_HEAD_LIMIT)
        return error_set(err, -EMSGSIZE, "the head is larger than %s", size_text(REQUEST_HEAD_LIMIT).text);
    for (size_t i = 0; i < size; i++) {
        bool line_end = head[i] == '\n' || (head[i] == '\r' && i + 1 < size && head[i + 1] == '\n');
        if (((unsigned char) head[i] < ' ' && head[i] != '\t' && !line_end) || head[i] == 0x7f)
            return error_set(err, -EBADMSG, "the head has a control character");
    }

    SCOPED(memory_release) char *copy = xstrndup(head, size);
    char *rest = copy;
    for (size_t count = 0;; count++) {
        char *line = strsep(&rest, "\n");
        line[strcspn(line, "\r")] = '\0';
        if (!rest || (count > 0 && !*line))
            return rest && !*rest ? 0 : error_set(err, -EBADMSG, "the head does not end with an empty line");
        if (count > REQUEST_HEADER_LIMIT)
            return error_set(err, -EMSGSIZE, "there are more than %d headers", REQUEST_HEADER_LIMIT);
        int r = count == 0 ? first_line_parse(line, request, err) : header_parse(line, request, err);
        if (r < 0)
            return r;
    }
}

/* Appends lines up to and including an empty one. */
static int lines_read(Stream *stream, uint64_t deadline_usec, Buffer *out) {
    for (;;) {
        size_t start = out->size;
        int r = stream_read_line(stream, REQUEST_HEAD_LIMIT, deadline_usec, out);
        if (r < 0 || out->data[start] == '\n' || text_equal(out->data + start, "\r\n"))
            return r;
    }
}

int request_read(Stream *stream, uint64_t timeout_usec, ProxyRequest *request, Error *err) {
    SCOPED(buffer_release) Buffer head = {0};

    int r = lines_read(stream, monotonic_usec() + timeout_usec, &head);
    if (r == -EMSGSIZE)
        return error_set(err, r, "the head is larger than %s", size_text(REQUEST_HEAD_LIMIT).text);
    if (r < 0)
        return error_add(err, r, "no whole request came within %s", duration_text(timeout_usec).text);
    return request_parse(head.data, head.size, request, err);
}

static int chunk_begin(ProxyRequest *request, Stream *stream) {
    SCOPED(buffer_release) Buffer gap = {0}, line = {0}, trailers = {0};
    uint64_t deadline = monotonic_usec() + stream->idle_usec;

    if (request->in_chunks && (stream_read_line(stream, 2, deadline, &gap) < 0 || !text_equal(gap.data, "\r\n")))
        return -EBADMSG;
    request->in_chunks = true;
    int r = stream_read_line(stream, CHUNK_LINE_LIMIT, deadline, &line);
    if (r < 0)
        return r;
    size_t digits = strspn(line.data, "0123456789abcdefABCDEF");
    if (digits == 0 || digits > 15 || (line.data[digits] != ';' && !text_equal(line.data + digits, "\r\n")))
        return -EBADMSG;
    request->remaining = strtoull(line.data, NULL, 16);
    request->body_ended = request->remaining == 0;
    return request->body_ended ? lines_read(stream, deadline, &trailers) : 0;
}

ssize_t request_read_body(ProxyRequest *request, Stream *stream, char *data, size_t size) {
    int r = request->chunked && request->remaining == 0 && !request->body_ended ? chunk_begin(request, stream) : 0;
    if (r < 0 || request->remaining == 0)
        return r;
    ssize_t got = stream_read(stream, data, MIN(size, request->remaining));
    if (got > 0)
        request->remaining -= (uint64_t) got;
    return got == 0 ? -ECONNRESET : got;
}

void request_release(ProxyRequest *request) {
    free(request->path);
    strings_release(&request->headers);
    *request = (ProxyRequest){0};
}
