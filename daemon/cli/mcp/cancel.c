#include "cli/mcp/tool.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/socket.h>

enum { SLOT_FREE = 0, SLOT_HUNG_UP = -1 };

static atomic_bool cancelled;
/* Copies of the connections' descriptors. Whoever takes one out owns it, so the handler meets no reused number. */
static _Atomic int slots[CANCEL_CONNECTION_LIMIT];

static void on_signal(int number) {
    int saved = errno;

    (void) number;
    cancelled = true;
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        int fd = atomic_exchange(&slots[i], SLOT_HUNG_UP);
        if (fd > 0)
            (void) shutdown(fd, SHUT_WR);
    }
    errno = saved;
}

void cancel_watch(void) {
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    sigset_t none;

    sigemptyset(&none);
    (void) sigaction(SIGTERM, &action, NULL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

int cancel_check(Error *err) {
    return cancelled ? error_set(err, -EINTR, "cancelled") : 0;
}

int cancellable_connect(const char *state, Cancellable *connection, Error *err) {
    int r = sandbox_connect(state, &connection->client, err);
    if (r < 0)
        return r;
    SCOPED(fd_release) int fd = fcntl(sandbox_descriptor(connection->client), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    if (fd < 0)
        return error_add(err, -errno, "cannot keep the connection");
    for (size_t i = 0; i < COUNT_OF(slots); i++) {
        int expected = SLOT_FREE;
        if (atomic_compare_exchange_strong(&slots[i], &expected, fd)) {
            connection->slot = &slots[i];
            (void) fd_move(&fd);
            return cancel_check(err);
        }
    }
    return cancel_check(err) ?: error_set(err, -EBUSY, "too many commands run at once");
}

void cancellable_release(Cancellable *connection) {
    int fd = connection->slot ? atomic_exchange(connection->slot, SLOT_FREE) : SLOT_FREE;

    if (fd > 0)
        (void) close(fd);
    connection->slot = NULL;
    sandbox_client_release(&connection->client);
}
