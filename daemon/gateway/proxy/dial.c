#include "gateway/proxy/dial.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>

#include "base/memory.h"
#include "base/quantity.h"
#include "base/text.h"
#include "gateway/proxy/stream.h"

#define ATTEMPT_LIMIT 8
#define LAST_ATTEMPT_USEC (20 * USEC_PER_SEC)
#define EARLY_ATTEMPT_USEC (3 * USEC_PER_SEC)

/* The leading bits of an address of either family. */
typedef struct Range {
    uint8_t start[4];
    unsigned bits;
} Range;

static const Range closed_ipv4[] = {
    {{0}, 8},                 /* this host */
    {{10}, 8},                /* private */
    {{100, 64}, 10},          /* carrier-grade NAT */
    {{127}, 8},               /* loopback */
    {{168, 63, 129, 16}, 32}, /* Azure's host agent */
    {{169, 254}, 16},         /* link-local, with the clouds' metadata services */
    {{172, 16}, 12},          /* private */
    {{192, 0, 0}, 24},        /* protocol assignments */
    {{192, 88, 99}, 24},      /* 6to4 relays */
    {{192, 168}, 16},         /* private */
    {{198, 18}, 15},          /* benchmarks */
    {{224}, 3},               /* multicast, reserved and broadcast */
};

/* Mapped, NAT64, unique-local and link-local addresses all lie outside this. */
static const Range global_ipv6 = {{0x20}, 3};

static const Range closed_ipv6[] = {
    {{0x20, 0x01}, 23}, /* protocol assignments, with Teredo */
    {{0x20, 0x02}, 16}, /* 6to4 */
};

static bool ranges_hold(const Range *ranges, size_t count, const uint8_t *address) {
    for (size_t i = 0; i < count; i++) {
        uint32_t difference = 0;
        for (size_t byte = 0; byte < 4; byte++)
            difference = difference << 8 | (uint32_t) (address[byte] ^ ranges[i].start[byte]);
        if (difference >> (32 - ranges[i].bits) == 0)
            return true;
    }
    return false;
}

bool address_is_public(const char *text) {
    uint8_t address[16];

    if (inet_pton(AF_INET, text, address) == 1)
        return !ranges_hold(closed_ipv4, COUNT_OF(closed_ipv4), address);
    return inet_pton(AF_INET6, text, address) == 1 && ranges_hold(&global_ipv6, 1, address) &&
           !ranges_hold(closed_ipv6, COUNT_OF(closed_ipv6), address);
}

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
