/* Counts failed log-ins by address, in fixed memory. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct ThrottleSlot {
    char address[INET6_ADDRSTRLEN];
    uint64_t until;
    unsigned failures;
} ThrottleSlot;

/* Starts zeroed. When it is full, the oldest count is forgotten. */
typedef struct Throttle {
    ThrottleSlot slots[256];
} Throttle;

/* True after ten failures, for the rest of the minute that began with the first. */
bool throttle_blocks(Throttle *throttle, const char *address);
void throttle_count(Throttle *throttle, const char *address);
