#pragma once

#include <stdint.h>

/* The pause before another try: 'first_usec', doubled for each earlier failure, but at most 'most_doublings' times. */
static inline uint64_t backoff_usec(uint64_t first_usec, int64_t failures, int64_t most_doublings) {
    return first_usec << (failures < most_doublings ? failures : most_doublings);
}
