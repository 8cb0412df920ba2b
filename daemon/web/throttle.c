#include "web/throttle.h"

#include <stdio.h>

#include "base/quantity.h"
#include "base/text.h"

#define MOST_FAILURES 10

static ThrottleSlot *slot_find(Throttle *throttle, const char *address) {
    uint64_t now = monotonic_usec();

    for (size_t i = 0; i < COUNT_OF(throttle->slots); i++)
        if (throttle->slots[i].until > now && text_equal(throttle->slots[i].address, address))
            return &throttle->slots[i];
    return NULL;
}

static ThrottleSlot *slot_claim(Throttle *throttle, const char *address) {
    ThrottleSlot *oldest = throttle->slots;

    for (size_t i = 1; i < COUNT_OF(throttle->slots); i++)
        if (throttle->slots[i].until < oldest->until)
            oldest = &throttle->slots[i];
    *oldest = (ThrottleSlot){.until = monotonic_usec() + USEC_PER_MINUTE};
    snprintf(oldest->address, sizeof oldest->address, "%s", address);
    return oldest;
}

bool throttle_blocks(Throttle *throttle, const char *address) {
    const ThrottleSlot *slot = slot_find(throttle, address);
    return slot && slot->failures >= MOST_FAILURES;
}

void throttle_count(Throttle *throttle, const char *address) {
    (slot_find(throttle, address) ?: slot_claim(throttle, address))->failures++;
}
