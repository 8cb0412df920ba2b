#include "base/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <strings.h>
#include <time.h>

typedef struct Unit {
    const char *spellings; /* Each between spaces. */
    uint64_t factor;
} Unit;

static const Unit time_units[] = {
    {" ms msec ", USEC_PER_MSEC},
    {" s sec secs second seconds ", USEC_PER_SEC},
    {" m min mins minute minutes ", USEC_PER_MINUTE},
    {" h hr hour hours ", USEC_PER_HOUR},
    {" d day days ", USEC_PER_DAY},
    {" w week weeks ", 7 * USEC_PER_DAY},
    {0},
};

static const Unit size_units[] = {
    {"  b ", 1}, {" k kb kib ", KIB}, {" m mb mib ", MIB}, {" g gb gib ", GIB}, {" t tb tib ", 1024 * GIB}, {0},
};

static uint64_t clock_usec(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t) now.tv_sec * USEC_PER_SEC + (uint64_t) now.tv_nsec / 1000;
}

uint64_t monotonic_usec(void) {
    return clock_usec(CLOCK_MONOTONIC);
}

uint64_t realtime_usec(void) {
    return clock_usec(CLOCK_REALTIME);
}

static const char *skip_blanks(const char *text) {
    return text + strspn(text, " \t");
}

/* Adds one number with its unit to *total. Returns what follows it, or NULL. */
static const char *term_parse(const char *text, const Unit *units, double *total) {
    double value = 0, scale = 1;

    text = skip_blanks(text);
    if (!isdigit((unsigned char) *text))
        return NULL;
    for (; isdigit((unsigned char) *text); text++)
        value = value * 10 + (*text - '0');
    if (text[0] == '.' && isdigit((unsigned char) text[1]))
        for (text++; isdigit((unsigned char) *text); text++) {
            value = value * 10 + (*text - '0');
            scale *= 10;
        }

    text = skip_blanks(text);
    int length = 0;
    while (length < 10 && isalpha((unsigned char) text[length]))
        length++;
    char word[16];
    snprintf(word, sizeof word, " %.*s ", length, text);
    for (; units->spellings; units++)
        if (strcasestr(units->spellings, word)) {
            *total += value * (double) units->factor / scale;
            return skip_blanks(text + length);
        }
    return NULL;
}

int duration_parse(const char *text, uint64_t *ret_usec, Error *err) {
    double total = 0;
    const char *rest = text;

    if (strcmp(text, "0") != 0)
        do
            rest = term_parse(rest, time_units, &total);
        while (rest && *rest);
    if (!rest)
        return error_set(err, -EINVAL, "'%.60s' is not a duration: write a number and a unit, as in 30s, 10m or 1h30m",
                         text);
    if (!(total <= 3660.0 * USEC_PER_DAY))
        return error_set(err, -ERANGE, "'%.60s' is longer than ten years", text);
    *ret_usec = (uint64_t) total;
    return 0;
}

int size_parse(const char *text, uint64_t *ret_bytes, Error *err) {
    double total = 0;
    const char *rest = term_parse(text, size_units, &total);

    if (!rest || *rest)
        return error_set(err, -EINVAL, "'%.60s' is not a size: write a number and a unit, as in 512M or 2G", text);
    if (!(total <= 1048576.0 * GIB))
        return error_set(err, -ERANGE, "'%.60s' is larger than 1 PiB", text);
    *ret_bytes = (uint64_t) total;
    return 0;
}

int time_of_day_parse(const char *text, unsigned *ret_minutes, Error *err) {
    struct tm parts = {0};
    const char *rest = strptime(text, "%H:%M", &parts), *colon = strchr(text, ':');

    if (!rest || *rest || !colon || strlen(colon) != strlen(":MM"))
        return error_set(err, -EINVAL, "'%.60s' is not a time of day: write HH:MM on the 24-hour clock, as in 02:30",
                         text);
    *ret_minutes = (unsigned) (parts.tm_hour * 60 + parts.tm_min);
    return 0;
}

ShortText duration_text(uint64_t usec) {
    static const struct {
        uint64_t large, small;
        char large_name, small_name;
    } pairs[] = {{USEC_PER_DAY, USEC_PER_HOUR, 'd', 'h'},
                 {USEC_PER_HOUR, USEC_PER_MINUTE, 'h', 'm'},
                 {USEC_PER_MINUTE, USEC_PER_SEC, 'm', 's'}};
    ShortText out;

    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (usec < pairs[i].large)
            continue;
        unsigned large = (unsigned) (usec / pairs[i].large),
                 small = (unsigned) (usec % pairs[i].large / pairs[i].small);
        if (small > 0)
            snprintf(out.text, sizeof out.text, "%u%c%u%c", large, pairs[i].large_name, small, pairs[i].small_name);
        else
            snprintf(out.text, sizeof out.text, "%u%c", large, pairs[i].large_name);
        return out;
    }
    if (usec < USEC_PER_SEC)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "ms", usec / USEC_PER_MSEC);
    else
        snprintf(out.text, sizeof out.text, "%.*f%s", usec < 10 * USEC_PER_SEC && usec % USEC_PER_SEC != 0,
                 (double) usec / USEC_PER_SEC, "s");
    return out;
}

ShortText size_text(uint64_t bytes) {
    double value = (double) bytes;
    const char *unit = "BKMGTPE";
    ShortText out;

    for (; value >= 1024; unit++)
        value /= 1024;
    snprintf(out.text, sizeof out.text, "%.*f%c", value < 10 && value != (double) (int) value, value, *unit);
    return out;
}

ShortText timestamp_text(uint64_t usec) {
    time_t seconds = (time_t) (usec / USEC_PER_SEC);
    struct tm parts;
    ShortText out = {""};

    if (gmtime_r(&seconds, &parts))
        strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ", &parts);
    return out;
}
