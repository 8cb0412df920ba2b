/* Connecting out on a sandbox's behalf. */
#pragma once

#include "base/allow.h"

/* Resolves the target once, and connects a non-blocking socket to an address that it checked. -EPERM is a refusal by
 * the list, and then *ret_missing is the entry that would lift it. A name that is not listed is never resolved. */
int dial(const AllowList *allow, const Endpoint *target, int *ret_fd, Endpoint *ret_missing, Error *err);

/* Whether an address, as inet_ntop() writes it, belongs to the Internet at large. False for private, loopback,
 * link-local, shared, multicast and reserved ranges, for IPv6 forms that wrap an IPv4 address, and for what is no
 * address. Nothing is resolved or contacted. */
bool address_is_public(const char *text);
