#include "sandbox/wire.h"

#include <assert.h>
#include <poll.h>
#include <sys/socket.h>

#define QUEUE_LIMIT (4 * WIRE_CHUNK)

typedef struct FrameHeader {
    uint32_t type, size;
} FrameHeader;

void wire_put(Wire *wire, FrameType type, const void *data, size_t size) {
    FrameHeader header = {type, (uint32_t) size};
    buffer_append(&wire->out, &header, sizeof header);
    if (size > 0)
        buffer_append(&wire->out, data, size);
}

void wire_put_json(Wire *wire, const json_t *value) {
    SCOPED(buffer_release) Buffer line = {0};
    json_append_line(&line, value);
    wire_put(wire, FRAME_JSON, line.data, line.size);
}

int wire_put_data(Wire *wire, const char *data, size_t size, Error *err) {
    for (size_t done = 0;;) {
        int r = wire->out.size >= QUEUE_LIMIT ? wire_flush(wire, err) : 0;
        if (r < 0 || done == size)
            return r;
        size_t piece = size - done < WIRE_CHUNK ? size - done : WIRE_CHUNK;
        wire_put(wire, FRAME_DATA, data + done, piece);
        done += piece;
    }
}

static int wire_break(Wire *wire, int code, Error *err) {
    wire->broken = true;
    if (code == -EPIPE || code == -ECONNRESET)
        return error_set(err, -ECONNRESET,
                         "the connection to the sandbox service has closed: it was stopped or killed");
    return error_add(err, code, "the connection to the sandbox service failed");
}

static int queue_send(Wire *wire, int flags, Error *err) {
    if (wire->broken)
        return wire_break(wire, -EPIPE, err);
    while (wire->out.size > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(send(wire->fd, wire->out.data, wire->out.size, flags | MSG_NOSIGNAL));
        if (sent < 0)
            return errno == EAGAIN ? 0 : wire_break(wire, -errno, err);
        buffer_consume(&wire->out, (size_t) sent);
    }
    return 0;
}

int wire_flush(Wire *wire, Error *err) {
    return queue_send(wire, 0, err);
}

int wire_flush_some(Wire *wire, Error *err) {
    return queue_send(wire, MSG_DONTWAIT, err);
}

int wire_flush_with(Wire *wire, const int *fds, size_t count, Error *err) {
    if (count > 0 && !wire->broken) {
        int r;
        while ((r = socket_send_fds(wire->fd, wire->out.data, 1, fds, count)) == -EAGAIN)
            (void) poll(&(struct pollfd){wire->fd, POLLOUT, 0}, 1, -1);
        if (r < 0)
            return wire_break(wire, r, err);
        buffer_consume(&wire->out, 1);
    }
    return wire_flush(wire, err);
}

/* Returns 1 once that much is there. The kernel closes the descriptors that there is no room for. */
static int wire_fill(Wire *wire, size_t wanted, int flags, Error *err) {
    while (wire->in.size - wire->in_used < wanted) {
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof wire->fds)];
        char chunk[WIRE_CHUNK];
        struct iovec part = {chunk, sizeof chunk};
        struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control};

        message.msg_controllen = CMSG_LEN((WIRE_FD_LIMIT - wire->fd_count) * sizeof(int));
        ssize_t size = TEMP_FAILURE_RETRY(recvmsg(wire->fd, &message, flags | MSG_CMSG_CLOEXEC));
        if (size < 0 && errno == EAGAIN && flags)
            return 0;
        if (size <= 0)
            return wire_break(wire, size < 0 ? -errno : -ECONNRESET, err);
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
            memcpy(wire->fds + wire->fd_count, CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
            wire->fd_count += (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        }
        if (wire->in_used > 0)
            buffer_consume(&wire->in, wire->in_used);
        wire->in_used = 0;
        buffer_append(&wire->in, chunk, (size_t) size);
    }
    return 1;
}

static int frame_receive(Wire *wire, int flags, Frame *ret_frame, Error *err) {
    FrameHeader header;
    int r = wire->broken ? wire_break(wire, -EPIPE, err) : wire_fill(wire, sizeof header, flags, err);
    if (r <= 0)
        return r;
    memcpy(&header, wire->in.data + wire->in_used, sizeof header);
    if (header.size > WIRE_FRAME_LIMIT)
        return wire_break(wire, -EMSGSIZE, err);
    r = wire_fill(wire, sizeof header + header.size, flags, err);
    if (r <= 0)
        return r;

    *ret_frame = (Frame){header.type, header.size, wire->in.data + wire->in_used + sizeof header};
    wire->in_used += sizeof header + header.size;
    return 1;
}

int wire_receive(Wire *wire, Frame *ret_frame, Error *err) {
    int r = frame_receive(wire, 0, ret_frame, err);
    return r < 0 ? r : 0;
}

int wire_receive_some(Wire *wire, Frame *ret_frame, Error *err) {
    return frame_receive(wire, MSG_DONTWAIT, ret_frame, err);
}

void wire_close_fds(Wire *wire) {
    while (wire->fd_count > 0)
        fd_release(&wire->fds[--wire->fd_count]);
}

void wire_release(Wire *wire) {
    wire_close_fds(wire);
    fd_release(&wire->fd);
    buffer_release(&wire->in);
    buffer_release(&wire->out);
    *wire = (Wire){.fd = -1};
}

int socket_send_fds(int socket_fd, const void *data, size_t size, const int *fds, size_t count) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(WIRE_FD_LIMIT * sizeof(int))] = {0};
    struct iovec part = {(void *) data, size};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    struct cmsghdr *header = (struct cmsghdr *) control;

    assert(count > 0 && count <= WIRE_FD_LIMIT);
    header->cmsg_len = CMSG_LEN(count * sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), fds, count * sizeof(int));
    return TEMP_FAILURE_RETRY(sendmsg(socket_fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT)) < 0 ? -errno : 0;
}
