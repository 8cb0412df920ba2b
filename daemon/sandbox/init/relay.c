/* Carries connections from the proxy port to the socket in INIT_GATEWAY_FOLDER. It runs in process 1 itself, so it uses
 * none of the sandbox's processes, and a sandbox that runs no command is still idle. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include "sandbox/init/init.h"

/* Further connections wait in the port's queue. */
#define LINK_LIMIT 256

static int listen_fd = -1;
static Flow *links[LINK_LIMIT]; /* Each is a pair: outward, then inward. */
static size_t link_count;

bool relay_open(uint16_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if (listen_fd >= 0)
        return true;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *) &address, sizeof address) == 0 && listen(fd, SOMAXCONN) == 0)
        listen_fd = fd;
    else if (fd >= 0)
        close(fd);
    return listen_fd >= 0;
}

static void link_accept(void) {
    const struct sockaddr_un gateway_socket = {AF_UNIX, INIT_GATEWAY_FOLDER "/" INIT_GATEWAY_SOCKET};
    int inner = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (inner < 0)
        return;

    int outer = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool connected =
        outer >= 0 && connect(outer, (const struct sockaddr *) &gateway_socket, sizeof gateway_socket) == 0;
    Flow *link = connected ? calloc(2, sizeof *link) : NULL;
    if (!link) {
        close(inner);
        if (outer >= 0)
            close(outer);
        return;
    }
    (void) setsockopt(inner, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    link[0].from = link[1].to = inner;
    link[0].to = link[1].from = outer;
    links[link_count++] = link;
}

static void link_close(size_t index) {
    close(links[index][0].from);
    close(links[index][0].to);
    free(links[index]);
    links[index] = links[--link_count];
}

void relay_run(int fd) {
    for (;;) {
        struct pollfd fds[2 + 2 * LINK_LIMIT] = {{fd, POLLIN, 0},
                                                 {link_count < LINK_LIMIT ? listen_fd : -1, POLLIN, 0}};
        for (size_t i = 0; i < 2 * link_count; i++)
            fds[2 + i] = flow_want(&links[i / 2][i % 2]);
        if (poll(fds, 2 + 2 * link_count, -1) < 0 || fds[0].revents)
            return;

        for (size_t i = link_count; i-- > 0;) {
            Flow *flows = links[i];
            for (size_t side = 0; side < 2; side++)
                if (fds[2 + 2 * i + side].revents && (flow_copy(&flows[side]), flows[side].ended))
                    (void) shutdown(flows[side].to, SHUT_WR);
            if (flows[0].ended && flows[1].ended)
                link_close(i);
        }
        if (fds[1].revents)
            link_accept();
    }
}

bool relay_settle(void) {
    for (size_t i = link_count; i-- > 0;) {
        struct pollfd client = {links[i][0].from, POLLRDHUP, 0};
        if (poll(&client, 1, 0) > 0)
            link_close(i);
    }
    return link_count == 0;
}

void relay_forget(void) {
    while (link_count > 0)
        link_close(0);
    if (listen_fd >= 0)
        close(listen_fd);
}
