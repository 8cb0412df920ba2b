/* `nightly`: one check per local day. A stamp file names the last night that was served, and is written after the
 * signal is stored, so a night that the daemon was down for is made up for once when it starts. Counting in calendar
 * days keeps a change of daylight saving time from skipping a night or serving it twice. */
#include "hooks/schedule.h"

#include <time.h>

#include "base/fs.h"
#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"

#define SECONDS_PER_DAY 86400

struct Schedule {
    const Project *project;
    SignalSink sink;
    sd_event_source *poll, *nightly;
    char *stamp_path;
    int64_t last_night; /* The local day, counted from 1970, of the last nightly check. */
    unsigned nightly_minutes;
};

DEFINE_RELEASE(schedule_release, Schedule, schedule_free)

static int schedule_deliver(const Schedule *schedule, SignalKind kind, const char *source) {
    const Signal signal = {
        .kind = kind, .project = schedule->project->name, .source = source, .ref = schedule->project->ref};
    Error err = {0};

    int r = schedule->sink.deliver(schedule->sink.userdata, &signal, &err);
    if (r < 0)
        log_warning("%s: the %s signal was not taken: %s", signal.project, source, err.message);
    return r;
}

static int on_poll(sd_event_source *timer, uint64_t usec, void *userdata) {
    const Schedule *schedule = userdata;

    (void) usec;
    (void) schedule_deliver(schedule, SIGNAL_POLL, "poll");
    int r = sd_event_source_set_time_relative(timer, schedule->project->poll_usec);
    return r < 0 ? r : sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

/* The local day whose time for the check passed last. */
static int64_t night_due(const Schedule *schedule, time_t now) {
    struct tm local = {0};

    localtime_r(&now, &local);
    return (now + local.tm_gmtoff - (time_t) schedule->nightly_minutes * 60) / SECONDS_PER_DAY;
}

static uint64_t night_start_usec(const Schedule *schedule, int64_t night) {
    time_t wall = (time_t) (night * SECONDS_PER_DAY + (int64_t) schedule->nightly_minutes * 60);
    struct tm parts = {0};

    gmtime_r(&wall, &parts);
    parts.tm_isdst = -1;
    return (uint64_t) mktime(&parts) * USEC_PER_SEC;
}

/* "YYYY-MM-DD HH:MM". A stamp of another time of day is from another schedule, and does not count. */
static bool stamp_read(Schedule *schedule) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(memory_release) char *ending = xformat(" %s\n", schedule->project->nightly);
    struct tm day = {0};

    if (file_read(AT_FDCWD, schedule->stamp_path, 64, &text, IGNORE_ERROR("a new stamp is written")) < 0 ||
        !text_equal(strptime(buffer_text(&text), "%Y-%m-%d", &day), ending))
        return false;
    schedule->last_night = timegm(&day) / SECONDS_PER_DAY;
    return true;
}

/* Without its stamp a restart repeats or misses one check, which is no reason to stop the daemon. */
static void stamp_write(Schedule *schedule, int64_t night) {
    SCOPED(memory_release) char *folder = path_parent(schedule->stamp_path);
    SCOPED(memory_release)
    char *text =
        xformat("%.10s %s\n", timestamp_text((uint64_t) night * USEC_PER_DAY).text, schedule->project->nightly);
    Error err = {0};

    schedule->last_night = night;
    if (directory_create(AT_FDCWD, folder, 0700, &err) < 0 ||
        file_replace(AT_FDCWD, schedule->stamp_path, text, strlen(text), 0600, &err) < 0)
        log_warning("%s: cannot record the nightly check: %s", schedule->project->name, err.message);
}

static int on_night(sd_event_source *timer, uint64_t usec, void *userdata) {
    Schedule *schedule = userdata;
    uint64_t now = realtime_usec();
    int64_t due = night_due(schedule, (time_t) (now / USEC_PER_SEC));

    (void) usec;
    /* The repeated hour of autumn can put the stamp one day ahead. More than that means the clock was wrong. */
    bool wanted = due > schedule->last_night || due + 1 < schedule->last_night;
    if (wanted && schedule_deliver(schedule, SIGNAL_CHECK, "nightly") >= 0) {
        stamp_write(schedule, due);
        wanted = false;
    }

    uint64_t next = wanted ? 0 : night_start_usec(schedule, schedule->last_night + 1);
    int r = sd_event_source_set_time(timer, next > now ? next : now + USEC_PER_MINUTE);
    return r < 0 ? r : sd_event_source_set_enabled(timer, SD_EVENT_ONESHOT);
}

static int nightly_start(sd_event *event, const char *state, Schedule *schedule, Error *err) {
    int r = time_of_day_parse(schedule->project->nightly, &schedule->nightly_minutes, err);
    if (r < 0)
        return r;

    tzset();
    schedule->stamp_path = xformat("%s/nightly/%s", state, schedule->project->name);
    if (!stamp_read(schedule))
        stamp_write(schedule, night_due(schedule, time(NULL)));
    r = sd_event_add_time_relative(event, &schedule->nightly, CLOCK_REALTIME, 0, USEC_PER_MSEC, on_night, schedule);
    return r < 0 ? error_add(err, r, "cannot start the nightly timer") : 0;
}

int schedule_start(sd_event *event, const char *state, const Project *project, SignalSink sink, Schedule **ret_schedule,
                   Error *err) {
    SCOPED(schedule_release) Schedule *schedule = xalloc(sizeof *schedule);

    *schedule = (Schedule){.project = project, .sink = sink};
    /* This clock runs on while the host sleeps, so a laptop polls when it wakes. */
    int r = project->poll_usec ? sd_event_add_time_relative(event, &schedule->poll, CLOCK_BOOTTIME, 0, USEC_PER_MSEC,
                                                            on_poll, schedule)
                               : 0;
    if (r < 0)
        r = error_add(err, r, "cannot start the poll timer");
    else if (project->nightly)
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
