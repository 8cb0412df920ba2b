#include "gateway/proxy/stream.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/quantity.h"

#define LINGER_USEC USEC_PER_SEC

int fd_wait(int fd, short events, uint64_t timeout_usec) {
    int r = TEMP_FAILURE_RETRY(poll(&(struct pollfd){fd, events, 0}, 1, (int) (timeout_usec / USEC_PER_MSEC)));
    return r < 0 ? -errno : r == 0 ? -ETIMEDOUT : 0;
}

static ssize_t receive(int fd, char *data, size_t size, uint64_t deadline_usec) {
    for (;;) {
        uint64_t now = monotonic_usec();
        int r = now < deadline_usec ? fd_wait(fd, POLLIN, deadline_usec - now) : -ETIMEDOUT;
        if (r < 0)
            return r;
        ssize_t got = recv(fd, data, size, MSG_DONTWAIT);
        if (got >= 0 || errno != EAGAIN)
            return got < 0 ? -errno : got;
    }
}

/* Under TLS, only the outer stream's limit on silence holds. */
static ssize_t stream_receive(const Stream *stream, char *data, size_t size, uint64_t deadline_usec) {
    ssize_t got = GNUTLS_E_AGAIN;

    if (!stream->tls)
        return receive(stream->fd, data, size, deadline_usec);
    while (got == GNUTLS_E_AGAIN)
        got = gnutls_record_recv(stream->tls, data, size);
    return got < 0 ? -ECONNRESET : got;
}

ssize_t stream_read(Stream *stream, char *data, size_t size) {
    if (stream->pending.size == 0)
        return stream_receive(stream, data, size, monotonic_usec() + stream->idle_usec);
    size = MIN(size, stream->pending.size);
    memcpy(data, stream->pending.data, size);
    buffer_consume(&stream->pending, size);
    return (ssize_t) size;
}

int stream_read_line(Stream *stream, size_t limit, uint64_t deadline_usec, Buffer *out) {
    for (;;) {
        const char *start = buffer_text(&stream->pending), *end = memchr(start, '\n', stream->pending.size);
        size_t size = end ? (size_t) (end - start) + 1 : stream->pending.size;
        if (out->size + size > limit)
            return -EMSGSIZE;
        buffer_append(out, start, size);
        buffer_consume(&stream->pending, size);
        if (end)
            return 0;

        char chunk[4096];
        ssize_t got = stream_receive(stream, chunk, sizeof chunk, deadline_usec);
        if (got <= 0)
            return got < 0 ? (int) got : -ECONNRESET;
        buffer_append(&stream->pending, chunk, (size_t) got);
    }
}

int stream_write(const Stream *stream, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        if (stream->tls) {
            ssize_t sent = gnutls_record_send(stream->tls, (const char *) data + done, size - done);
            if (sent < 0)
                return -EPIPE;
            done += (size_t) sent;
            continue;
        }
        ssize_t sent = send(stream->fd, (const char *) data + done, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        int r = sent >= 0 ? 0 : errno == EAGAIN ? fd_wait(stream->fd, POLLOUT, stream->idle_usec) : -errno;
        if (r < 0)
            return r;
        done += sent > 0 ? (size_t) sent : 0;
    }
    return 0;
}

static ssize_t on_pull(gnutls_transport_ptr_t outer, void *data, size_t size) {
    ssize_t got = stream_read(outer, data, size);

    errno = EIO;
    return got < 0 ? -1 : got;
}

static ssize_t on_push(gnutls_transport_ptr_t outer, const void *data, size_t size) {
    int r = stream_write(outer, data, size);

    errno = EIO;
    return r < 0 ? -1 : (ssize_t) size;
}

int stream_secure(Stream *outer, gnutls_certificate_credentials_t identity, Stream *ret_inner) {
    *ret_inner = (Stream){.fd = outer->fd, .idle_usec = outer->idle_usec};
    (void) setsockopt(outer->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (gnutls_init(&ret_inner->tls, GNUTLS_SERVER) < 0 || gnutls_set_default_priority(ret_inner->tls) < 0 ||
        gnutls_credentials_set(ret_inner->tls, GNUTLS_CRD_CERTIFICATE, identity) < 0)
        return -EIO;
    gnutls_transport_set_ptr(ret_inner->tls, outer);
    gnutls_transport_set_pull_function(ret_inner->tls, on_pull);
    gnutls_transport_set_push_function(ret_inner->tls, on_push);
    gnutls_handshake_set_timeout(ret_inner->tls, 0);
    return gnutls_handshake(ret_inner->tls) < 0 ? -EPROTO : 0;
}

void stream_secure_end(Stream *inner) {
    if (inner->tls) {
        (void) gnutls_bye(inner->tls, GNUTLS_SHUT_WR);
        gnutls_deinit(inner->tls);
    }
    buffer_release(&inner->pending);
}

void stream_close(Stream *stream) {
    uint64_t deadline = monotonic_usec() + LINGER_USEC;
    char chunk[16384];

    (void) shutdown(stream->fd, SHUT_WR);
    while (receive(stream->fd, chunk, sizeof chunk, deadline) > 0)
        continue;
    fd_release(&stream->fd);
    buffer_release(&stream->pending);
}
