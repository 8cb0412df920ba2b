/* A cgroup of our own from systemd, for a service that was started beside other programs. */
#include <inttypes.h>
#include <systemd/sd-bus.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>

#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/service/isolation/cgroup.h"

#define SYSTEMD "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER SYSTEMD ".Manager"
#define TIMEOUT_USEC (10 * USEC_PER_SEC)

typedef struct Start {
    const char *unit;
    int result; /* -EINPROGRESS until its job ends. */
} Start;

static int job_removed(sd_bus_message *message, void *userdata, sd_bus_error *unused) {
    (void) unused;
    Start *start = userdata;
    const char *unit, *result;
    if (sd_bus_message_read(message, "uoss", NULL, NULL, &unit, &result) >= 0 && text_equal(unit, start->unit))
        start->result = text_equal(result, "done") ? 0 : -EIO;
    return 0;
}

/* Staying in the caller's slice keeps us under the limits that were set for that user or group of services. */
static char *own_slice(bool system) {
    char *slice = NULL;
    if ((system ? sd_pid_get_slice(0, &slice) : sd_pid_get_user_slice(0, &slice)) < 0 || text_equal(slice, "-.slice")) {
        free(slice);
        return xstrdup(system ? "system.slice" : "app.slice");
    }
    return slice;
}

int scope_enter(void) {
    if (sd_booted() <= 0)
        return -ENOENT;

    bool system = geteuid() == 0;
    SCOPED(memory_release) char *unit = xformat("darn-sandboxd-%08" PRIx32 ".scope", arc4random());
    SCOPED(memory_release) char *slice = own_slice(system);
    Start start = {unit, -EINPROGRESS};
    SCOPED(sd_bus_close_unrefp) sd_bus *bus = NULL;

    int r = system ? sd_bus_open_system(&bus) : sd_bus_open_user(&bus);
    if (r < 0 || (r = sd_bus_set_method_call_timeout(bus, TIMEOUT_USEC)) < 0 ||
        (r = sd_bus_match_signal_async(bus, NULL, SYSTEMD, MANAGER_PATH, MANAGER, "JobRemoved", job_removed, NULL,
                                       &start)) < 0)
        return r;
    /* Process 0 is the caller, in whichever PID namespace. Each sandbox has its own limit on processes. */
    r = sd_bus_call_method(bus, SYSTEMD, MANAGER_PATH, MANAGER, "StartTransientUnit", NULL, NULL, "ssa(sv)a(sa(sv))",
                           unit, "fail", 6, "Description", "s", "darn: sandboxes", "Slice", "s", slice, "Delegate", "b",
                           1, "TasksMax", "t", UINT64_MAX, "CollectMode", "s", "inactive-or-failed", "PIDs", "au", 1, 0,
                           0);

    uint64_t deadline = monotonic_usec() + TIMEOUT_USEC;
    for (uint64_t now; r >= 0 && start.result == -EINPROGRESS && (now = monotonic_usec()) < deadline;)
        if ((r = sd_bus_process(bus, NULL)) == 0)
            r = sd_bus_wait(bus, deadline - now);
    return r < 0 ? r : start.result;
}
