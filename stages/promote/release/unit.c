#include "stages/promote/release/unit.h"

#include <systemd/sd-bus.h>

#include "base/quantity.h"
#include "base/text.h"

#define SYSTEMD "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER SYSTEMD ".Manager"

typedef struct UnitJob {
    const char *path;
    char *result;
} UnitJob;

static int bus_open(const Unit *unit, sd_bus **ret_bus, Error *err) {
    int r = unit->of_user ? sd_bus_open_user(ret_bus) : sd_bus_open_system(ret_bus);
    return r < 0 ? error_set(err, UNIT_REFUSED, "cannot reach systemd on the %s bus: %s",
                             unit->of_user ? "user" : "system", strerror(-r))
                 : 0;
}

static int bus_failure(int code, const sd_bus_error *problem, Error *err) {
    bool denied =
        sd_bus_error_has_names(problem, SD_BUS_ERROR_ACCESS_DENIED, SD_BUS_ERROR_INTERACTIVE_AUTHORIZATION_REQUIRED);
    bool refused = denied || sd_bus_error_has_names(problem, SYSTEMD ".NoSuchUnit", SYSTEMD ".UnitMasked",
                                                    SD_BUS_ERROR_INVALID_ARGS, SD_BUS_ERROR_SERVICE_UNKNOWN);
    return error_set(err, refused ? UNIT_REFUSED : -EPROTO, "%s%s",
                     problem->message ? problem->message : strerror(-code),
                     denied ? " (polkit lets darnd restart only the units named in /etc/darn/units)" : "");
}

static int on_job_removed(sd_bus_message *message, void *userdata, sd_bus_error *problem) {
    UnitJob *job = userdata;
    const char *path = NULL, *name = NULL, *result = NULL;
    uint32_t id = 0;

    (void) problem;
    if (sd_bus_message_read(message, "uoss", &id, &path, &name, &result) >= 0 && text_equal(path, job->path) &&
        !job->result)
        job->result = xstrdup(result);
    return 0;
}

static int job_await(sd_bus *bus, const UnitJob *job, uint64_t timeout_usec, Error *err) {
    for (uint64_t deadline = monotonic_usec() + timeout_usec; !job->result;) {
        uint64_t now = monotonic_usec();
        if (now >= deadline)
            return error_set(err, -ETIMEDOUT, "systemd did not finish within %s", duration_text(timeout_usec).text);
        int r = sd_bus_process(bus, NULL);
        if (r == 0)
            r = sd_bus_wait(bus, deadline - now);
        if (r < 0 && r != -EINTR)
            return error_add(err, r, "lost the connection to systemd");
    }
    return text_equal(job->result, "done") ? 0 : error_set(err, -EPROTO, "systemd's result was '%s'", job->result);
}

static int unit_job(const Unit *unit, const char *method, Error *err) {
    SCOPED(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    SCOPED(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    SCOPED(sd_bus_error_free) sd_bus_error problem = SD_BUS_ERROR_NULL;
    UnitJob job = {0};

    int r = bus_open(unit, &bus, err);
    if (r < 0)
        return r;
    /* Quick restarts, as in a rollback, would otherwise run into the unit's start limit. It may not be loaded. */
    (void) sd_bus_call_method(bus, SYSTEMD, MANAGER_PATH, MANAGER, "ResetFailedUnit", NULL, NULL, "s", unit->name);
    r = sd_bus_match_signal(bus, NULL, SYSTEMD, MANAGER_PATH, MANAGER, "JobRemoved", on_job_removed, &job);
    if (r >= 0)
        r = sd_bus_call_method(bus, SYSTEMD, MANAGER_PATH, MANAGER, method, &problem, &reply, "ss", unit->name,
                               "replace");
    if (r >= 0)
        r = sd_bus_message_read(reply, "o", &job.path);
    r = r < 0 ? bus_failure(r, &problem, err) : job_await(bus, &job, unit->timeout_usec, err);
    free(job.result);
    return r;
}

int unit_restart(const Unit *unit, Error *err) {
    int r = unit_job(unit, "RestartUnit", err);
    return r < 0 ? error_add(err, r, "cannot restart %s", unit->name) : 0;
}

int unit_stop(const Unit *unit, Error *err) {
    int r = unit_job(unit, "StopUnit", err);
    return r < 0 ? error_add(err, r, "cannot stop %s", unit->name) : 0;
}

int unit_check(const Unit *unit, UnitRun *run, Error *err) {
    SCOPED(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    const void *id = NULL;
    size_t size = 0;
    SCOPED(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    SCOPED(sd_bus_error_free) sd_bus_error problem = SD_BUS_ERROR_NULL;
    SCOPED(memory_release) char *path = NULL, *state = NULL;

    int r = bus_open(unit, &bus, err);
    if (r < 0)
        return r;
    r = sd_bus_path_encode(MANAGER_PATH "/unit", unit->name, &path);
    if (r >= 0)
        r = sd_bus_get_property_string(bus, SYSTEMD, path, SYSTEMD ".Unit", "ActiveState", &problem, &state);
    if (r >= 0)
        r = sd_bus_get_property(bus, SYSTEMD, path, SYSTEMD ".Unit", "InvocationID", &problem, &reply, "ay");
    if (r >= 0)
        r = sd_bus_message_read_array(reply, 'y', &id, &size);
    if (r < 0)
        return bus_failure(r, &problem, err);
    if (!text_equal(state, "active"))
        return error_set(err, -EPROTO, "%s is %s", unit->name, state);
    if (size != sizeof run->id)
        return 0;
    /* With Restart= a unit that crashes can be active again before the next look. */
    if (!sd_id128_is_null(run->id) && memcmp(&run->id, id, size) != 0)
        return error_set(err, -EPROTO, "%s stopped and was started again", unit->name);
    memcpy(&run->id, id, size);
    return 0;
}
