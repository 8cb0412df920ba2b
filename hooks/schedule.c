#include "hooks/schedule.h"

#include "base/log.h"

DEFINE_RELEASE(unfinished_schedule_release, Schedule, schedule_free)

int schedule_deliver(const Schedule *schedule, SignalKind kind, const char *source) {
    const Signal signal = {
        .kind = kind,
        .project = schedule->project->name,
        .source = source,
        .ref = schedule->project->ref,
    };
    SignalReceipt receipt = {0};
    Error err = {0};

    int r = schedule->sink.deliver(schedule->sink.userdata, &signal, &receipt, &err);
    if (r < 0)
        log_warning("%s: the %s signal was not taken: %s", signal.project, source, err.message);
    return r;
}

int schedule_start(sd_event *event, const char *state, const Project *project, SignalSink sink, Schedule **ret_schedule,
                   Error *err) {
    SCOPED(unfinished_schedule_release) Schedule *schedule = xalloc(sizeof *schedule);

    *schedule = (Schedule){.project = project, .sink = sink};
    int r = project->poll_usec ? poll_start(event, schedule, err) : 0;
    if (r >= 0 && project->nightly)
        r = nightly_start(event, state, schedule, err);
    if (r < 0)
        return error_add(err, r, "cannot schedule '%s'", project->name);
    *ret_schedule = MOVE(schedule);
    return 0;
}

void schedule_free(Schedule *schedule) {
    if (!schedule)
        return;
    sd_event_source_disable_unref(schedule->poll);
    sd_event_source_disable_unref(schedule->nightly);
    free(schedule->stamp_path);
    free(schedule);
}
