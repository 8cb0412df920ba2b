#include "gateway/proxy/dial.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdbool.h>
#include <strings.h>

#include "base/memory.h"
#include "base/quantity.h"
#include "base/text.h"
#include "gateway/proxy/stream.h"

#define ATTEMPT_LIMIT 8
#define ADDRESS_LIMIT 32
#define ANSWER_USEC USEC_PER_MINUTE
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
    return !allow || allow_covers(allow, address) ||
           (address_is_public(address->host) && !address_is_ours(address->host));
}

/* Returns the socket or a negative errno. */
typedef union Address {
    struct sockaddr any;
    struct sockaddr_in6 largest;
} Address;

typedef struct Answer {
    Endpoint target;
    uint64_t expiry_usec;
    Address addresses[ADDRESS_LIMIT];
    size_t count;
} Answer;

/* An installation makes thousands of requests to one host, and resolvers drop queries at that rate. Returns what
 * getaddrinfo() does. */
static int resolve(const Endpoint *target, Answer *ret_answer) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static Answer recent[16];
    static size_t next;
    SCOPED(addresses_release) struct addrinfo *found = NULL;
    SCOPED(memory_release) char *port = xformat("%u", target->port);

    for (size_t i = 0; i < COUNT_OF(recent); i++) {
        HOLD(&lock);
        if (recent[i].expiry_usec > monotonic_usec() && recent[i].target.port == target->port &&
            text_equal(recent[i].target.host, target->host)) {
            *ret_answer = recent[i];
            return 0;
        }
    }
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = target->is_address ? AI_NUMERICHOST : 0};
    int r = getaddrinfo(target->host, port, &hints, &found);
    *ret_answer = (Answer){*target, .expiry_usec = monotonic_usec() + ANSWER_USEC};
    for (const struct addrinfo *at = found; at && ret_answer->count < ADDRESS_LIMIT; at = at->ai_next)
        if (at->ai_addrlen <= sizeof(Address))
            memcpy(&ret_answer->addresses[ret_answer->count++], at->ai_addr, at->ai_addrlen);
    HOLD(&lock);
    if (r == 0)
        recent[next++ % COUNT_OF(recent)] = *ret_answer;
    return r;
}

static int attempt(const Address *address, uint64_t timeout_usec) {
    SCOPED(fd_release) int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, &address->any, sizeof *address) < 0 && errno != EINPROGRESS))
        return -errno;

    int cause = -fd_wait(fd, POLLOUT, timeout_usec);
    if (cause == 0 && getsockopt(fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause}) < 0)
        return -errno;
    (void) setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return cause ? -cause : fd_move(&fd);
}

/* An entry of no_proxy: *, a domain, a host with or without a port, or a range of IPv4 addresses. */
static bool exception_covers(const char *entry, const Endpoint *target) {
    SCOPED(memory_release) char *host = xstrndup(entry, strcspn(entry, "/"));
    Range range = {.bits = entry[strlen(host)] ? (unsigned) strtoul(entry + strlen(host) + 1, NULL, 10) : 0};
    uint8_t address[4];
    Endpoint rule;

    if (range.bits > 0 && range.bits <= 32 && inet_pton(AF_INET, host, range.start) == 1)
        return inet_pton(AF_INET, target->host, address) == 1 && ranges_hold(&range, 1, address);
    if (!endpoint_parse(host + strspn(host, "*."), &rule))
        return text_equal(entry, "*");
    SCOPED(memory_release) char *below = xformat(".%s", rule.host);
    return (rule.port == 0 || rule.port == target->port) &&
           (text_equal(target->host, rule.host) || text_ends_with(target->host, below));
}

const char *upstream_choose(const json_t *upstream, const Endpoint *target, bool secure) {
    const char *proxy = json_get_label(upstream, secure ? "https" : "http");
    SCOPED(memory_release) char *exceptions = xstrdup(json_get_label(upstream, "except"));

    for (char *rest = exceptions; rest;)
        if (exception_covers(strsep(&rest, ", "), target))
            return NULL;
    return *proxy && !endpoint_is_loopback(target) ? proxy : NULL;
}

DEFINE_RELEASE(transfer_release, CURL, curl_easy_cleanup)

static int tunnel_open(const Destination *destination, int *ret_fd, Error *err) {
    SCOPED(memory_release)
    char *authority = endpoint_text(&destination->target), *url = xformat("http://%s", authority);
    SCOPED(transfer_release) CURL *curl = curl_easy_init();
    curl_socket_t fd = -1;
    long status = 0;

    /* The socket would be of no use without libcurl's session. */
    if (strncasecmp(destination->proxy, "https:", strlen("https:")) == 0)
        return error_set(err, -EPROTONOSUPPORT, "this host's proxy is an https:// one, which the gateway cannot use");
    curl_easy_setopt(curl, CURLOPT_URL, url);
    curl_easy_setopt(curl, CURLOPT_PROXY, destination->proxy);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, (long) (LAST_ATTEMPT_USEC / USEC_PER_SEC));
    CURLcode code = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &status);
    if (status >= 300)
        return error_set(err, -EHOSTUNREACH, "this host's proxy answered %ld", status);
    if (code != CURLE_OK || (code = curl_easy_getinfo(curl, CURLINFO_ACTIVESOCKET, &fd)) != CURLE_OK)
        return error_set(err, -EHOSTUNREACH, "this host's proxy failed: %s", curl_easy_strerror(code));
    *ret_fd = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    return *ret_fd < 0 ? error_add(err, -errno, "cannot keep the tunnel") : 0;
}

int dial(Destination *destination, int *ret_fd, Error *err) {
    const AllowList *allow = destination->allow;
    const Endpoint *target = &destination->target;
    const Address *allowed[ATTEMPT_LIMIT];
    Answer answer;
    size_t count = 0;

    destination->missing = *target;
    if (allow && !allow_covers(allow, target))
        return error_set(err, -EPERM, "it is not on the allow-list");
    int r = resolve(target, &answer);
    if (r != 0 && !destination->proxy)
        return error_set(err, -EHOSTUNREACH, "%s", gai_strerror(r));

    for (const Address *at = answer.addresses; at < answer.addresses + answer.count && count < ATTEMPT_LIMIT; at++) {
        Endpoint address = endpoint_of(&at->any, target->port);
        if (address_is_allowed(allow, target, &address))
            allowed[count++] = at;
        else if (at == answer.addresses)
            destination->missing = address;
    }
    if (count == 0 && answer.count > 0)
        return error_set(err, -EPERM, "its address %s is private or this host's own", destination->missing.host);
    if (!ret_fd || destination->proxy)
        return ret_fd ? tunnel_open(destination, ret_fd, err) : 0;

    for (size_t i = 0; i < count; i++) {
        r = *ret_fd = attempt(allowed[i], i + 1 < count ? EARLY_ATTEMPT_USEC : LAST_ATTEMPT_USEC);
        if (r >= 0)
            return 0;
    }
    return error_set(err, -EHOSTUNREACH, "%s", strerror(-r));
}
