#include "config/hours.h"

#include <time.h>

#include "base/quantity.h"

static int hours_parse(const char *text, unsigned *ret_from, unsigned *ret_until, Error *err) {
    SCOPED(buffer_release) Buffer tight = {0};
    SCOPED(strings_release) Strings ends = {0};

    for (const char *at = text; *at; at++)
        if (*at != ' ' && *at != '\t')
            buffer_append(&tight, at, 1);
    strings_split(&ends, tight.data, tight.size, '-');
    if (ends.count != 2)
        return error_set(err, -EINVAL, "'%.60s' is not a span of hours: write it as in 22:00-06:00", text);
    int r = time_of_day_parse(ends.items[0], ret_from, err);
    if (r >= 0)
        r = time_of_day_parse(ends.items[1], ret_until, err);
    if (r >= 0 && *ret_from == *ret_until)
        return error_set(err, -EINVAL, "'%.60s' starts when it ends; leave the key out to mean all day", text);
    return r;
}

int hours_check(const json_t *value, Error *err) {
    unsigned from = 0, until = 0;
    return hours_parse(json_string_value(value), &from, &until, err);
}

uint64_t hours_opening(const char *hours, uint64_t now_usec) {
    time_t now = (time_t) (now_usec / USEC_PER_SEC);
    unsigned from = 0, until = 0;
    struct tm local;

    if (!hours || hours_parse(hours, &from, &until, IGNORE_ERROR("the loader has checked it")) < 0 ||
        !localtime_r(&now, &local))
        return 0;
    unsigned minute = (unsigned) (local.tm_hour * 60 + local.tm_min);
    if (from < until ? minute >= from && minute < until : minute >= from || minute < until)
        return 0;

    local.tm_mday += minute >= from;
    local.tm_hour = (int) from / 60;
    local.tm_min = (int) from % 60;
    local.tm_sec = 0;
    local.tm_isdst = -1;
    /* An hour that the clocks repeat can give a time that has passed. */
    time_t opening = mktime(&local);
    return (uint64_t) (opening > now ? opening : now + 60) * USEC_PER_SEC;
}
