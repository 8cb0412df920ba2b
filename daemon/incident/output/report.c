#include "incident/output/report.h"

#include <inttypes.h>
#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "incident/output/view.h"

#define NIGHT_START_HOUR 18

/* -1 unless all of the text is a date that exists. */
static time_t date_parse(const char *text) {
    static const char *const formats[] = {"%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M",
                                          "%Y-%m-%d %H:%M:%S",   "%Y-%m-%d %H:%M",    "%Y-%m-%d"};

    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm parts = {.tm_isdst = -1};
        if (!text_equal(strptime(text, formats[i], &parts), ""))
            continue;
        long day = parts.tm_mday, offset = parts.tm_gmtoff;
        time_t time = strstr(formats[i], "%z") ? timegm(&parts) - offset : mktime(&parts);
        return parts.tm_mday == day ? time : -1;
    }
    return -1;
}

static int moment_parse(const char *text, uint64_t now, uint64_t *ret_usec, Error *err) {
    time_t date = date_parse(text);
    uint64_t back = 0;

    if (date >= 0)
        *ret_usec = (uint64_t) date * USEC_PER_SEC;
    else if (duration_parse(text, &back, IGNORE_ERROR("the message below names every form")) >= 0)
        *ret_usec = now - back;
    else
        return error_set(err, -EINVAL, "'%.60s' is not a time: write it as in 12h, 2025-03-01 or '2025-03-01 18:00'",
                         text);
    return 0;
}

static uint64_t evening_before(uint64_t usec) {
    time_t time = (time_t) (usec / USEC_PER_SEC);
    struct tm day = {0};

    localtime_r(&time, &day);
    time = mktime(&(struct tm){.tm_year = day.tm_year,
                               .tm_mon = day.tm_mon,
                               .tm_mday = day.tm_mday - 1,
                               .tm_hour = NIGHT_START_HOUR,
                               .tm_isdst = -1});
    return time > 0 ? (uint64_t) time * USEC_PER_SEC : 0;
}

int period_parse(const char *since, const char *until, Period *ret_period, Error *err) {
    uint64_t now = realtime_usec();
    Period period = {.until = now};

    int r = until ? moment_parse(until, now, &period.until, err) : 0;
    period.since = evening_before(period.until);
    if (r >= 0 && since)
        r = moment_parse(since, now, &period.since, err);
    if (r < 0)
        return r;
    if (period.since > period.until)
        return error_set(err, -EINVAL, "the period starts at %s, after its end at %s",
                         timestamp_text(period.since).text, timestamp_text(period.until).text);
    *ret_period = period;
    return 0;
}

json_t *report_entry(Engine *engine, int64_t incident) {
    const char *console = json_get_text(engine->config, "public_url");
    json_t *entry = view_queued(engine, incident);

    if (!entry)
        return NULL;
    json_object_update_new(entry, report_failure(engine->db, incident));
    json_object_set_new(entry, "url",
                        console ? json_sprintf("%s/#/incidents/%" PRId64, console, incident) : json_null());
    return entry;
}

json_t *report_build(Engine *engine, Period period, const json_t *projects) {
    json_t *report = report_read(engine->db, period, projects);

    for (const char *const *name = report_lists; *name; name++) {
        json_t *entries = json_array();
        FOR_EACH_ITEM (id, json_object_get(report, *name))
            json_array_append_new(entries, report_entry(engine, json_integer_value(id)));
        json_object_set_new(report, *name, entries);
    }
    return report;
}
