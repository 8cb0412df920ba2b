/* Which addresses belong to the Internet at large. Pure: nothing is resolved or contacted. */
#pragma once

#include <stdbool.h>

/* Takes an address as inet_ntop() writes it. False for private, loopback, link-local, shared, multicast and reserved
 * ranges, for IPv6 forms that wrap an IPv4 address, and for what is no address. */
bool address_is_public(const char *text);
