#include "stages/common/timing.h"

#include <pthread.h>

#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/glob.h"

typedef struct Part {
    const char *name, *words; /* The first words of the logs that belong to it. */
    uint64_t usec;
    int64_t runs, running;
} Part;

static Part parts[] = {
    {"setup", .words = "setup"},
    {"reproduce", .words = "check"},
    {"reruns", .words = "rerun record last all later base"},
    {"fixers", .words = "fixer"},
    {"search", .words = "try bisect"},
    {"proof", .words = "verify"},
    {"confirmation", .words = "confirm control"},
    {"sandboxes", .words = ""},
};
static Part *const rest = &parts[COUNT_OF(parts) - 1];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t start_usec, counted_usec;

void timing_start(void) {
    start_usec = counted_usec = monotonic_usec();
}

static void time_count(void) {
    uint64_t now = monotonic_usec(), passed = now - counted_usec, running = 0;

    for (Part *part = parts; part < rest; part++)
        running += (uint64_t) part->running;
    for (Part *part = parts; part < rest && running > 0; part++)
        part->usec += passed * (uint64_t) part->running / running;
    rest->usec += running > 0 ? 0 : passed;
    counted_usec = now;
}

static void running_add(const char *log, int change) {
    SCOPED(memory_release) char *word = xstrndup(log ?: "", strcspn(log ?: "", " "));

    HOLD(&lock);
    time_count();
    for (Part *part = parts; *word && part < rest; part++)
        if (glob_match_words(part->words, word)) {
            part->running += change;
            part->runs += change > 0;
        }
}

void timing_enter(const char *part) {
    running_add(part, 1);
}

void timing_leave(const char *part) {
    running_add(part, -1);
}

static json_t *seconds_of(uint64_t usec) {
    uint64_t msec = usec / USEC_PER_MSEC;
    return json_real((double) msec / 1000);
}

json_t *timing_to_json(void) {
    json_t *list = json_array();

    HOLD(&lock);
    time_count();
    for (const Part *part = parts; part <= rest; part++)
        if (part->usec > 0)
            json_array_append_new(list, json_pack("{s:s, s:o, s:I}", "name", part->name, "seconds",
                                                  seconds_of(part->usec), "runs", (json_int_t) part->runs));
    return json_pack("{s:o, s:o}", "seconds", seconds_of(counted_usec - start_usec), "parts", list);
}
