/* `poll`: asks for a fetch at once, and then after each interval. */
#include "base/quantity.h"
#include "hooks/schedule.h"

static int on_poll(sd_event_source *timer, uint64_t usec, void *userdata) {
    const Schedule *schedule = userdata;

    (void) usec;
    (void) schedule_deliver(schedule, SIGNAL_POLL, "poll");
    int r = sd_event_source_set_time_relative(timer, schedule->project->poll_usec);
    return r < 0 ? r : sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

int poll_start(sd_event *event, Schedule *schedule, Error *err) {
    /* This clock runs on while the host sleeps, so a laptop polls when it wakes. */
    int r = sd_event_add_time_relative(event, &schedule->poll, CLOCK_BOOTTIME, 0, USEC_PER_MSEC, on_poll, schedule);
    return r < 0 ? error_add(err, r, "cannot start the poll timer") : 0;
}
