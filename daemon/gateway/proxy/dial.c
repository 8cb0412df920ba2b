#include "gateway/proxy/dial.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/quantity.h"
#include "base/text.h"
#include "gateway/proxy/address.h"
#include "gateway/proxy/stream.h"

#define ATTEMPT_LIMIT 8
#define LAST_ATTEMPT_USEC (20 * USEC_PER_SEC)
#define EARLY_ATTEMPT_USEC (3 * USEC_PER_SEC)

DEFINE_RELEASE(addresses_release, struct addrinfo, freeaddrinfo)
DEFINE_RELEASE(interfaces_release, struct ifaddrs, freeifaddrs)

/* The host stays empty for other families. */
static Endpoint endpoint_of(const struct sockaddr *address, uint16_t port) {
    Endpoint endpoint = {.port = port, .is_address = true};
    socklen_t size = address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);

    if (address->sa_family == AF_INET || address->sa_family == AF_INET6)
        (void) getnameinfo(address, size, endpoint.host, sizeof endpoint.host, NULL, 0, NI_NUMERICHOST);
    return endpoint;
}

/* A public address of this host leads past its firewall, as loopback does. */
static bool address_is_ours(const char *text) {
    SCOPED(interfaces_release) struct ifaddrs *interfaces = NULL;

    (void) getifaddrs(&interfaces);
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next)
        if (at->ifa_addr && text_equal(endpoint_of(at->ifa_addr, 0).host, text))
            return true;
    return false;
}

static bool address_is_allowed(const AllowList *allow, const Endpoint *target, const Endpoint *address) {
    if (text_equal(target->host, "localhost") &&
        (text_after(address->host, "127.") || text_equal(address->host, "::1")))
        return true;
    return allow_covers(allow, address) || (address_is_public(address->host) && !address_is_ours(address->host));
}

/* Returns the socket or a negative errno. */
static int attempt(const struct addrinfo *address, uint64_t timeout_usec) {
    SCOPED(fd_release) int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return -errno;

    int cause = -fd_wait(fd, POLLOUT, timeout_usec);
    if (cause == 0 && getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0)
        return -errno;
    (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return cause ? -cause : fd_move(&fd);
}

int dial(const AllowList *allow, const Endpoint *target, int *ret_fd, Endpoint *ret_missing, Error *err) {
    SCOPED(addresses_release) struct addrinfo *addresses = NULL;
    SCOPED(memory_release) char *port = xformat("%u", target->port);
    const struct addrinfo *allowed[ATTEMPT_LIMIT];
    size_t count = 0;

    *ret_missing = *target;
    if (!allow_covers(allow, target))
        return error_set(err, -EPERM, "it is not on the allow-list");
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = target->is_address ? AI_NUMERICHOST : 0};
    int r = getaddrinfo(target->host, port, &hints, &addresses);
    if (r != 0)
        return error_set(err, -EHOSTUNREACH, "%s", gai_strerror(r));

    for (const struct addrinfo *at = addresses; at && count < ATTEMPT_LIMIT; at = at->ai_next) {
        Endpoint address = endpoint_of(at->ai_addr, target->port);
        if (address_is_allowed(allow, target, &address))
            allowed[count++] = at;
        else if (at == addresses)
            *ret_missing = address;
    }
    if (count == 0)
        return error_set(err, -EPERM, "its address %s is private or this host's own", ret_missing->host);

    for (size_t i = 0; i < count; i++) {
        r = *ret_fd = attempt(allowed[i], i + 1 < count ? EARLY_ATTEMPT_USEC : LAST_ATTEMPT_USEC);
        if (r >= 0)
            return 0;
    }
    return error_set(err, -EHOSTUNREACH, "%s", strerror(-r));
}
