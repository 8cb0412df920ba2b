#include "stages/promote/release/health.h"

#include <time.h>

#include "base/quantity.h"
#include "base/text.h"
#include "http/client.h"
#include "stages/promote/command/host_command.h"

#define URL_TIMEOUT (10 * USEC_PER_SEC)
#define UNIT_STARTUP (30 * USEC_PER_SEC)
#define SHORTEST_PAUSE (200 * USEC_PER_MSEC)
#define LONGEST_PAUSE (2 * USEC_PER_SEC)

Unit health_unit(const StageRun *run) {
    return (Unit){.name = json_get_text(run->options, "unit"),
                  .of_user = json_get_bool(run->options, "user_unit"),
                  .timeout_usec = run->project->timeout_usec};
}

static int probe(const StageRun *run, UnitRun *unit_run, Error *err) {
    const char *health = json_get_text(run->options, "health");
    Unit unit = health_unit(run);

    int r = unit.name ? unit_check(&unit, unit_run, err) : 0;
    if (r < 0 || !health)
        return r;
    if (text_after(health, "http://") || text_after(health, "https://")) {
        r = http_probe(health, URL_TIMEOUT, err);
        return r < 0 ? error_add(err, r, "the health check failed") : 0;
    }
    SCOPED(memory_release) char *current = xformat("%s/current", json_get_label(run->options, "path"));
    r = host_command_run(run, &(HostCommand){.label = "health check", .line = health, .directory = current}, err);
    return r >= 0 || host_command_has_failed(r) ? r : (err->code = HEALTH_UNKNOWN);
}

int health_probe(const StageRun *run, Error *err) {
    return probe(run, &(UnitRun){0}, err);
}

/* Waits a twentieth of the period, within bounds and not past the deadline. False once the deadline has passed. */
static bool pause_before(uint64_t deadline, uint64_t period) {
    uint64_t now = monotonic_usec(), pause = period / 20;
    if (now >= deadline)
        return false;

    pause = pause < SHORTEST_PAUSE ? SHORTEST_PAUSE : pause > LONGEST_PAUSE ? LONGEST_PAUSE : pause;
    pause = pause < deadline - now ? pause : deadline - now;
    nanosleep(&(struct timespec){(time_t) (pause / USEC_PER_SEC), (long) (pause % USEC_PER_SEC * 1000)}, NULL);
    return true;
}

static int startup_await(const StageRun *run, UnitRun *ret_unit_run, Error *err) {
    const json_t *configured = json_object_get(run->options, "startup");
    uint64_t startup = configured              ? (uint64_t) json_integer_value(configured)
                       : health_unit(run).name ? UNIT_STARTUP
                                               : 0;

    for (uint64_t deadline = monotonic_usec() + startup;; *err = (Error){0}) {
        *ret_unit_run = (UnitRun){0};
        int r = probe(run, ret_unit_run, err);
        if (r >= 0 || !pause_before(deadline, 0))
            return r;
    }
}

int health_watch(const StageRun *run, uint64_t soak_usec, Error *err) {
    UnitRun unit_run;
    int r = startup_await(run, &unit_run, err);

    for (uint64_t start = monotonic_usec(); r >= 0 && pause_before(start + soak_usec, soak_usec);) {
        r = probe(run, &unit_run, err);
        if (r < 0)
            return error_add(err, r, "%s into the soak", duration_text(monotonic_usec() - start).text);
    }
    return r;
}
