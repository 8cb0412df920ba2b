#include "web/connection.h"

#include <sys/socket.h>

#include "base/quantity.h"

#define LINGER_USEC (5 * USEC_PER_SEC)

static void lingering_end(Lingering *socket) {
    socket->input = sd_event_source_disable_unref(socket->input);
    socket->deadline = sd_event_source_disable_unref(socket->deadline);
}

static int on_input(sd_event_source *source, int fd, uint32_t events, void *userdata) {
    char dropped[65536];
    ssize_t size = recv(fd, dropped, sizeof dropped, MSG_DONTWAIT);

    (void) source;
    (void) events;
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        lingering_end(userdata);
    return 0;
}

static int on_deadline(sd_event_source *source, uint64_t usec, void *userdata) {
    (void) source;
    (void) usec;
    lingering_end(userdata);
    return 0;
}

void linger_add(Linger *linger, sd_event *event, int fd) {
    Lingering *socket = linger->sockets;

    while (socket < linger->sockets + LINGER_LIMIT && socket->input)
        socket++;
    (void) shutdown(fd, SHUT_WR);
    if (socket == linger->sockets + LINGER_LIMIT ||
        sd_event_add_io(event, &socket->input, fd, EPOLLIN, on_input, socket) < 0) {
        (void) close(fd);
        return;
    }
    (void) sd_event_source_set_io_fd_own(socket->input, true);
    if (sd_event_add_time_relative(event, &socket->deadline, CLOCK_MONOTONIC, LINGER_USEC, 0, on_deadline, socket) < 0)
        lingering_end(socket);
}

void linger_release(Linger *linger) {
    for (size_t i = 0; i < LINGER_LIMIT; i++)
        lingering_end(&linger->sockets[i]);
}
