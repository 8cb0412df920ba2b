/* Sends distinct HTTP requests to a loopback port as fast as they are answered, and prints what happened as JSON.
 *
 * Usage: bench-load PORT CONNECTIONS SECONDS TEMPLATE FILLINGS
 * TEMPLATE is a whole request in which each byte 0x01 is a hole. Each request fills them with the next bytes of
 * FILLINGS, so signatures are made beforehand. When time or fillings run out, the requests under way are finished. */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/epoll.h>

#include "base/fs.h"
#include "base/json.h"
#include "base/quantity.h"

#define MOST_CONNECTIONS 256
#define PATIENCE_MSEC 60000

typedef struct Client {
    int fd;
    uint64_t sent_usec;
    size_t size;
    char reply[2048];
} Client;

typedef struct Load {
    Buffer request, fillings;
    size_t *holes, hole_count, used;
    uint64_t end_usec;
    json_t *replies; /* [status, microseconds] */
} Load;

/* The request fits the socket's buffer, so this does not wait. */
static bool request_send(Load *load, Client *client) {
    if (load->used + load->hole_count > load->fillings.size || monotonic_usec() >= load->end_usec)
        return false;
    for (size_t i = 0; i < load->hole_count; i++)
        load->request.data[load->holes[i]] = load->fillings.data[load->used++];
    client->size = 0;
    client->sent_usec = monotonic_usec();
    if (send(client->fd, load->request.data, load->request.size, MSG_NOSIGNAL) != (ssize_t) load->request.size)
        err(1, "cannot send");
    return true;
}

/* True once it is whole. */
static bool reply_read(Load *load, Client *client) {
    static const char field[] = "\r\nContent-Length:";
    ssize_t got = recv(client->fd, client->reply + client->size, sizeof client->reply - client->size - 1, 0);

    if (got <= 0)
        errx(1, "the server closed a connection, or its reply is too long");
    client->reply[client->size += (size_t) got] = '\0';
    const char *body = strstr(client->reply, "\r\n\r\n"), *length = strcasestr(client->reply, field);
    if (!body || !length || strlen(body + 4) < strtoul(length + strlen(field), NULL, 10))
        return false;
    json_array_append_new(load->replies, json_pack("[i, I]", (int) strtol(client->reply + strlen("HTTP/1.1"), NULL, 10),
                                                   (json_int_t) (monotonic_usec() - client->sent_usec)));
    return true;
}

static void client_connect(Client *client, uint16_t port, int epoll_fd) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};

    client->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (client->fd < 0 || setsockopt(client->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(client->fd, SOL_SOCKET, SO_SNDBUF, &(int){128 * KIB}, sizeof(int)) < 0 ||
        connect(client->fd, (struct sockaddr *) &address, sizeof address) < 0 ||
        epoll_ctl(epoll_fd, EPOLL_CTL_ADD, client->fd, &(struct epoll_event){EPOLLIN, {.ptr = client}}) < 0)
        err(1, "cannot connect");
}

static void load_run(Load *load, Client *clients, size_t count, int epoll_fd) {
    struct epoll_event events[MOST_CONNECTIONS];
    size_t busy = 0;

    for (size_t i = 0; i < count; i++)
        busy += request_send(load, &clients[i]);
    while (busy > 0) {
        int ready = epoll_wait(epoll_fd, events, MOST_CONNECTIONS, PATIENCE_MSEC);
        if (ready <= 0)
            errx(1, "the server does not answer");
        for (int i = 0; i < ready; i++)
            if (reply_read(load, events[i].data.ptr) && !request_send(load, events[i].data.ptr)) {
                fd_release(&((Client *) events[i].data.ptr)->fd);
                busy--;
            }
    }
}

int main(int argc, char **argv) {
    static Client clients[MOST_CONNECTIONS];
    static Load load;
    size_t count = argc == 6 ? strtoul(argv[2], NULL, 10) : 0;
    int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    Error error = {0};

    if (count == 0 || count > MOST_CONNECTIONS)
        errx(2, "usage: bench-load PORT CONNECTIONS SECONDS TEMPLATE FILLINGS");
    if (file_read(AT_FDCWD, argv[4], 64 * KIB, &load.request, &error) < 0 ||
        file_read(AT_FDCWD, argv[5], 256 * MIB, &load.fillings, &error) < 0)
        errx(1, "%s", error.message);
    for (size_t i = 0; i < load.request.size; i++)
        if (load.request.data[i] == 1)
            *ARRAY_PUSH(load.holes, load.hole_count) = i;
    for (size_t i = 0; i < count; i++)
        client_connect(&clients[i], (uint16_t) strtoul(argv[1], NULL, 10), epoll_fd);

    uint64_t began_usec = monotonic_usec();
    load.replies = json_array();
    load.end_usec = began_usec + strtoul(argv[3], NULL, 10) * USEC_PER_SEC;
    load_run(&load, clients, count, epoll_fd);
    printf("{\"usec\": %llu, \"replies\": ", (unsigned long long) (monotonic_usec() - began_usec));
    return json_dumpf(load.replies, stdout, JSON_COMPACT) < 0 || puts("}") < 0;
}
