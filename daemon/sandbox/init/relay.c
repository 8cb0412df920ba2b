/* Carries connections from the proxy port to the socket in INIT_GATEWAY_FOLDER. It runs in process 1 itself, so it uses
 * none of the sandbox's processes, and a sandbox that runs no command is still idle. A process of its own does
 * the same for the ports of a service. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/un.h>

#include "sandbox/init/init.h"

/* Further connections wait in the port's queue. */
#define LINK_LIMIT 256
#define LISTENER_LIMIT (32 + 2 * SANDBOX_NAME_LIMIT)
#define ANSWER_TIMEOUT_MSEC 4000

typedef struct Listener {
    int fd;
    const char *name; /* With 'port', where the gateway is to carry its connections. NULL if they say so themselves. */
    uint16_t port;
    union {
        struct sockaddr any;
        struct sockaddr_in inet;
        struct sockaddr_un local;
    } target;
} Listener;

static const Listener gateway = {.target.local = {AF_UNIX, INIT_GATEWAY_FOLDER "/" INIT_GATEWAY_SOCKET}};
static Listener listeners[LISTENER_LIMIT];
static Flow *links[LINK_LIMIT]; /* Each is a pair: outward, then inward. */
static size_t listener_count, link_count;

static bool listener_add(const void *address, socklen_t size, Listener listener) {
    errno = EMFILE;
    int family = ((const struct sockaddr *) address)->sa_family;
    int fd = listener_count < LISTENER_LIMIT ? socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0) : -1;
    if (fd < 0)
        return false;
    (void) setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0) {
        close(fd);
        return false;
    }
    listener.fd = fd;
    listeners[listener_count++] = listener;
    return true;
}

bool relay_open(uint16_t port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};

    return listener_count > 0 || listener_add(&address, sizeof address, gateway);
}

bool relay_carry(struct in_addr address, const char *name) {
    static const uint16_t ports[] = SANDBOX_WEB_PORTS;
    Listener listener = gateway;
    bool listens = false;

    listener.name = name;
    /* A server of the project's may have taken one of the ports. */
    for (size_t i = 0; i < sizeof ports / sizeof *ports; i++) {
        listener.port = ports[i];
        listens |= listener_add(&(struct sockaddr_in){AF_INET, htons(ports[i]), address, {0}},
                                sizeof(struct sockaddr_in), listener);
    }
    return listens;
}

bool relay_reaches(const char *name) {
    static const char yes[] = "HTTP/1.1 200";
    char answer[sizeof yes] = "";

    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    if (connect(fd, &gateway.target.any, sizeof gateway.target.local) == 0 &&
        dprintf(fd, SANDBOX_METHOD_NAME " %s:443 HTTP/1.1\r\n\r\n", name) > 0 &&
        poll(&(struct pollfd){fd, POLLIN, 0}, 1, ANSWER_TIMEOUT_MSEC) > 0)
        (void) !read(fd, answer, strlen(yes));
    close(fd);
    return strcmp(answer, yes) == 0;
}

bool relay_forward(uint16_t port, const struct sockaddr_in *target) {
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    Listener listener = {.target.inet = *target};

    (void) listener_add(&six, sizeof six, listener); /* The kernel may lack IPv6. */
    return listener_add(&four, sizeof four, listener);
}

static void link_accept(const Listener *listener) {
    int family = listener->target.any.sa_family;
    socklen_t size = family == AF_UNIX ? sizeof listener->target.local : sizeof listener->target.inet;
    int inner = accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (inner < 0)
        return;

    int outer = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool connected = outer >= 0 && (connect(outer, &listener->target.any, size) == 0 || errno == EINPROGRESS);
    Flow *link = connected ? calloc(2, sizeof *link) : NULL;
    if (!link) {
        close(inner);
        if (outer >= 0)
            close(outer);
        return;
    }
    (void) setsockopt(inner, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    if (family == AF_INET)
        (void) setsockopt(outer, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    link[0].from = link[1].to = inner;
    link[0].to = link[1].from = outer;
    if (listener->name)
        link[0].end = (size_t) snprintf(link[0].data, sizeof link[0].data,
                                        SANDBOX_METHOD_CARRY " %s:%u HTTP/1.1\r\n\r\n", listener->name, listener->port);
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
        struct pollfd fds[2 + LISTENER_LIMIT + 2 * LINK_LIMIT] = {{fd, POLLIN, 0}, {names_fd, POLLIN, 0}};
        size_t first = 2 + listener_count;
        for (size_t i = 0; i < listener_count; i++)
            fds[2 + i] = (struct pollfd){link_count < LINK_LIMIT ? listeners[i].fd : -1, POLLIN, 0};
        for (size_t i = 0; i < 2 * link_count; i++)
            fds[first + i] = flow_want(&links[i / 2][i % 2]);
        if (poll(fds, first + 2 * link_count, -1) < 0 || fds[0].revents)
            return;

        for (size_t i = link_count; i-- > 0;) {
            Flow *flows = links[i];
            for (size_t side = 0; side < 2; side++)
                if (fds[first + 2 * i + side].revents && (flow_copy(&flows[side]), flows[side].ended))
                    (void) shutdown(flows[side].to, SHUT_WR);
            if (flows[0].ended && flows[1].ended)
                link_close(i);
        }
        for (size_t i = 0; i < listener_count && link_count < LINK_LIMIT; i++)
            if (fds[2 + i].revents)
                link_accept(&listeners[i]);
        if (fds[1].revents)
            names_answer();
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
    close(names_fd);
    names_fd = -1;
    while (link_count > 0)
        link_close(0);
    while (listener_count > 0)
        close(listeners[--listener_count].fd);
}
