#include "config/listen.h"

#include <arpa/inet.h>

#include "base/text.h"

static bool host_parse(char *host, uint16_t port, ListenAddress *address) {
    if (host[0] == '[' && text_ends_with(host, "]")) {
        host[strlen(host) - 1] = '\0';
        address->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        return inet_pton(AF_INET6, host + 1, &address->ipv6.sin6_addr) == 1;
    }
    address->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
    return inet_pton(AF_INET, text_equal(host, "localhost") ? "127.0.0.1" : host, &address->ipv4.sin_addr) == 1;
}

int listen_parse(const char *text, ListenAddress *ret_address, Error *err) {
    const char *colon = strrchr(text, ':'), *digits = colon ? colon + 1 : "";
    SCOPED(memory_release) char *host = xstrndup(text, colon ? (size_t) (colon - text) : 0);
    unsigned long port = strtoul(digits, NULL, 10);

    if (!*digits || digits[strspn(digits, "0123456789")] || !host_parse(host, (uint16_t) port, ret_address))
        return error_set(err, -EINVAL,
                         "'%.60s' is not an IP address and a port, as in 127.0.0.1:7420 or \"[::1]:7420\"", text);
    if (port < 1 || port > UINT16_MAX)
        return error_set(err, -EINVAL, "the port must be from 1 to 65535, not %.20s", digits);
    return 0;
}
