#include "gateway/proxy/address.h"

#include <arpa/inet.h>

#include "base/memory.h"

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
