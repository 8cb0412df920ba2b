/* Clocks, and durations and sizes as people write them. */
#pragma once

#include "base/error.h"

#define USEC_PER_MSEC UINT64_C(1000)
#define USEC_PER_SEC UINT64_C(1000000)
#define USEC_PER_MINUTE (60 * USEC_PER_SEC)
#define USEC_PER_HOUR (60 * USEC_PER_MINUTE)
#define USEC_PER_DAY (24 * USEC_PER_HOUR)
#define KIB UINT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

uint64_t monotonic_usec(void);
uint64_t realtime_usec(void);

/* "500ms", "1.5s", "10m", "1h 30m", "7d", or "0"; at most ten years. Any other bare number is refused. */
int duration_parse(const char *text, uint64_t *ret_usec, Error *err);
/* "4096", "512K", "1.5G", "2 GiB", "100MB"; units are powers of 1024; at most 1 PiB. */
int size_parse(const char *text, uint64_t *ret_bytes, Error *err);
/* "02:30" or "2:30", on the 24-hour clock, as minutes since midnight. */
int time_of_day_parse(const char *text, unsigned *ret_minutes, Error *err);

/* Returned by value, to use inside a call: printf("%s", duration_text(usec).text). */
typedef struct ShortText {
    char text[32];
} ShortText;

ShortText duration_text(uint64_t usec);
ShortText size_text(uint64_t bytes);
/* RFC 3339, in UTC, from realtime_usec(). */
ShortText timestamp_text(uint64_t usec);

/* The pause before another try: 'first_usec', doubled for each earlier failure, but at most 'most_doublings' times. */
static inline uint64_t backoff_usec(uint64_t first_usec, int64_t failures, int64_t most_doublings) {
    return first_usec << (failures < most_doublings ? failures : most_doublings);
}
