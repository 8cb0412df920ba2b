/* Connecting out on a sandbox's behalf. */
#pragma once

#include "base/allow.h"

typedef struct Destination {
    Endpoint target;
    const AllowList *allow; /* NULL if the target may be reached at any address. */
    const char *proxy;      /* The host's own, or NULL. It may hold a password. */
    Endpoint missing;       /* After -EPERM, which is a refusal by the list: the entry that would lift it. */
} Destination;

/* Resolves the target once, and connects a non-blocking socket to an address that it checked. A name that is not listed
 * is never resolved. A proxy is asked for a tunnel by name, unless that name has only refused addresses here.
 * Without 'ret_fd' it only checks. */
int dial(Destination *destination, int *ret_fd, Error *err);

/* The proxy for a target among {"http", "https", "except"}, which are the host's variables; or NULL. */
const char *upstream_choose(const json_t *upstream, const Endpoint *target, bool secure);

/* Whether an address, as inet_ntop() writes it, belongs to the Internet at large. False for private, loopback,
 * link-local, shared, multicast and reserved ranges, for IPv6 forms that wrap an IPv4 address, and for what is no
 * address. Nothing is resolved or contacted. */
bool address_is_public(const char *text);
