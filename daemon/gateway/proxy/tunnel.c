#include "gateway/proxy/tunnel.h"

#include <poll.h>
#include <sys/socket.h>

#include "base/quantity.h"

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

void tunnel_run(Stream *client, int server, Ledger *ledger) {
    Direction out = {.from = client->fd, .to = server, .held = client->pending, .total = &ledger->sent};
    Direction in = {.from = server, .to = client->fd, .total = &ledger->received};

    client->pending = (Buffer){0};
    ledger->sent += out.held.size;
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
