/* The `release` stage: export, build, swap the link, restart, and watch its health.
 *
 * Its journal has four records. "release" precedes the export, and names the new release and the link before it.
 * "live" precedes the swap: without it nothing that runs was touched. "refused" says that systemd would not
 * restart the unit, which therefore still runs the old release. "withdrawn" precedes the removal of its files. */
#include <systemd/sd-bus.h>
#include <systemd/sd-id128.h>
#include <time.h>

#include "base/error.h"
#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "http/client.h"
#include "stages/common/job_events.h"
#include "stages/promote/command/host_command.h"
#include "stages/promote/export.h"
#include "stages/promote/release/releases.h"
#include "stages/promote/stage.h"

/* systemd units, over D-Bus. */

/* The stage's unit, or NULL. */
static const char *unit_of(const StageRun *run) {
    return json_get_text(run->options, "unit");
}

/* systemd did not take the request, so the unit was not touched. */
#define UNIT_REFUSED (-ECONNREFUSED)

#define SYSTEMD "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER SYSTEMD ".Manager"

typedef struct UnitJob {
    const char *path;
    char *result;
} UnitJob;

static int bus_open(const StageRun *run, sd_bus **ret_bus, Error *err) {
    bool of_user = json_get_bool(run->options, "user_unit"); /* It belongs to our user's service manager. */
    int r = of_user ? sd_bus_open_user(ret_bus) : sd_bus_open_system(ret_bus);
    return r < 0 ? error_set(err, UNIT_REFUSED, "cannot reach systemd on the %s bus: %s", of_user ? "user" : "system",
                             strerror(-r))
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

/* Restarts or stops the unit, if there is one. Blocks until systemd's job has ended, and fails unless it succeeded. */
static int unit_job(const StageRun *run, bool restarts, Error *err) {
    const char *method = restarts ? "RestartUnit" : "StopUnit", *verb = restarts ? "restart" : "stop";
    SCOPED(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    SCOPED(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    SCOPED(sd_bus_error_free) sd_bus_error problem = SD_BUS_ERROR_NULL;
    UnitJob job = {0};

    if (!unit_of(run))
        return 0;
    int r = bus_open(run, &bus, err);
    if (r < 0)
        return error_add(err, r, "cannot %s %s", verb, unit_of(run));
    /* Quick restarts, as in a rollback, would otherwise run into the unit's start limit. It may not be loaded. */
    (void) sd_bus_call_method(bus, SYSTEMD, MANAGER_PATH, MANAGER, "ResetFailedUnit", NULL, NULL, "s", unit_of(run));
    r = sd_bus_match_signal(bus, NULL, SYSTEMD, MANAGER_PATH, MANAGER, "JobRemoved", on_job_removed, &job);
    if (r >= 0)
        r = sd_bus_call_method(bus, SYSTEMD, MANAGER_PATH, MANAGER, method, &problem, &reply, "ss", unit_of(run),
                               "replace");
    if (r >= 0)
        r = sd_bus_message_read(reply, "o", &job.path);
    r = r < 0 ? bus_failure(r, &problem, err) : job_await(bus, &job, run->project->timeout_usec, err);
    free(job.result);
    return r < 0 ? error_add(err, r, "cannot %s %s", verb, unit_of(run)) : 0;
}

/* Fails unless the unit is active, and still in the run that an earlier call left in 'unit_run', which starts zeroed.
 */
static int unit_check(const StageRun *run, sd_id128_t *unit_run, Error *err) {
    SCOPED(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    const void *id = NULL;
    size_t size = 0;
    SCOPED(sd_bus_flush_close_unrefp) sd_bus *bus = NULL;
    SCOPED(sd_bus_error_free) sd_bus_error problem = SD_BUS_ERROR_NULL;
    SCOPED(memory_release) char *path = NULL, *state = NULL;

    int r = bus_open(run, &bus, err);
    if (r < 0)
        return r;
    r = sd_bus_path_encode(MANAGER_PATH "/unit", unit_of(run), &path);
    if (r >= 0)
        r = sd_bus_get_property_string(bus, SYSTEMD, path, SYSTEMD ".Unit", "ActiveState", &problem, &state);
    if (r >= 0)
        r = sd_bus_get_property(bus, SYSTEMD, path, SYSTEMD ".Unit", "InvocationID", &problem, &reply, "ay");
    if (r >= 0)
        r = sd_bus_message_read_array(reply, 'y', &id, &size);
    if (r < 0)
        return bus_failure(r, &problem, err);
    if (!text_equal(state, "active"))
        return error_set(err, -EPROTO, "%s is %s", unit_of(run), state);
    if (size != sizeof *unit_run)
        return 0;
    /* With Restart= a unit that crashes can be active again before the next look. */
    if (!sd_id128_is_null(*unit_run) && memcmp(unit_run, id, size) != 0)
        return error_set(err, -EPROTO, "%s stopped and was started again", unit_of(run));
    memcpy(unit_run, id, size);
    return 0;
}

/* Whether the live release of a `release` stage works: its unit is active, and its `health` URL or command passes. */

/* The command could not be run, which says nothing about the release. */
#define HEALTH_UNKNOWN (-ENOEXEC)

#define URL_TIMEOUT (10 * USEC_PER_SEC)
#define UNIT_STARTUP (30 * USEC_PER_SEC)
#define SHORTEST_PAUSE (200 * USEC_PER_MSEC)
#define LONGEST_PAUSE (2 * USEC_PER_SEC)

/* Blocks. An unhealthy release is any error but HEALTH_UNKNOWN, and says why. */
static int probe(const StageRun *run, sd_id128_t *unit_run, Error *err) {
    const char *health = json_get_text(run->options, "health");

    int r = unit_of(run) ? unit_check(run, unit_run, err) : 0;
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

static int startup_await(const StageRun *run, sd_id128_t *ret_unit_run, Error *err) {
    const json_t *configured = json_object_get(run->options, "startup");
    uint64_t startup = configured ? (uint64_t) json_integer_value(configured) : unit_of(run) ? UNIT_STARTUP : 0;

    for (uint64_t deadline = monotonic_usec() + startup;; *err = (Error){0}) {
        *ret_unit_run = (sd_id128_t){0};
        int r = probe(run, ret_unit_run, err);
        if (r >= 0 || !pause_before(deadline, 0))
            return r;
    }
}

/* Waits for the first good probe for as long as `startup` allows, then probes throughout 'soak_usec' and at its end. */
static int health_watch(const StageRun *run, uint64_t soak_usec, Error *err) {
    sd_id128_t unit_run;
    int r = startup_await(run, &unit_run, err);

    for (uint64_t start = monotonic_usec(); r >= 0 && pause_before(start + soak_usec, soak_usec);) {
        r = probe(run, &unit_run, err);
        if (r < 0)
            return error_add(err, r, "%s into the soak", duration_text(monotonic_usec() - start).text);
    }
    return r;
}

static const Option options[] = {
    {.key = "path", .type = OPTION_PATH, .required = true},
    {.key = "build", .type = OPTION_TEXT},
    {.key = "unit", .type = OPTION_TEXT},
    {.key = "user_unit", .type = OPTION_BOOL},
    {.key = "health", .type = OPTION_TEXT},
    {.key = "startup", .type = OPTION_DURATION},
    {.key = "soak", .type = OPTION_DURATION, .fallback = "0s"},
    {.key = "keep", .type = OPTION_INTEGER, .fallback = "5", .least = 2, .most = 1000},
    {.key = "shared", .type = OPTION_TEXT_LIST, .check = shared_check},
    {0},
};

static int folder_flush(const char *folder, Error *err) {
    SCOPED(fd_release) int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 || syncfs(fd) < 0 ? error_add(err, -errno, "cannot sync '%s'", folder) : 0;
}

static int release_export(const StageRun *run, const char *path, const char *previous, const char *folder, Error *err) {
    SCOPED(memory_release) char *releases = path_parent(folder);

    /* Checked before the record is written, because undoing removes the folder. */
    if (faccessat(AT_FDCWD, folder, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return error_set(err, -EEXIST, "'%s' exists already", folder);
    SCOPED(json_release)
    json_t *record = json_pack("{s:o, s:b, s:b}", "previous", json_bytes(previous, strlen(previous)), "had_path",
                               access(path, F_OK) == 0, "had_releases", access(releases, F_OK) == 0);
    int r = stage_record_write(run->journal, "release", record, err);
    if (r >= 0)
        r = directory_create(AT_FDCWD, releases, 0777, err);
    return r < 0 ? r : export_stage(run, folder, err);
}

/* Stops before anything is written, unless 'path' is where darn has released to, or was meant to. */
static int target_check(const StageRun *run, const char *path, Error *err) {
    SCOPED(strings_release) Strings known = {0};

    FOR_EACH_ITEM (step, json_object_get(run->background, "earlier")) {
        ObjectId head = object_id_of(json_get_text(step, "head"));
        strings_adopt(&known, releases_link_for(json_get_int(step, "step"), &head));
    }
    retire_list(run->state, path, &known);
    return volume_check(run->state, path, &known, err);
}

/* A command that lost its folder says nothing against the fix. */
static int gate_fail(const char *folder, const Error *cause, StageResult *result, Error *err) {
    if (access(folder, F_OK) < 0)
        return error_add(err, -errno, "'%s' has vanished", folder);
    return stage_end(result, STAGE_FAILED, "%s", cause->message);
}

static int release_apply(const StageRun *run, StageResult *result, Error *err) {
    const char *path = json_get_label(run->options, "path"), *build = json_get_text(run->options, "build");
    SCOPED(memory_release) char *previous = NULL, *link = releases_link_for(run->step, &run->head);
    SCOPED(memory_release) char *folder = xformat("%s/%s", path, link);
    Error cause = {0};

    int r = target_check(run, path, err);
    if (r >= 0)
        r = shared_refuse_patch(run, result, err);
    if (r < 0 || result->outcome != STAGE_PASSED)
        return r;
    r = releases_current(path, &previous, err);
    if (r >= 0)
        r = release_export(run, path, previous, folder, err);
    if (r >= 0)
        r = shared_link(path, json_object_get(run->options, "shared"), folder, err);
    if (r < 0)
        return r;
    r = build ? host_command_run(run, &(HostCommand){.label = "build", .line = build, .directory = folder}, &cause) : 0;
    if (r < 0 && !host_command_has_failed(r))
        return error_set(err, r, "%s", cause.message);
    if (r < 0 && access(folder, W_OK) < 0 && errno == EROFS)
        return error_add(err, -EROFS, "cannot build in '%s'", folder);
    if (r < 0)
        return gate_fail(folder, &cause, result, err);
    r = retire_record(run->state, path, link, err);
    if (r < 0)
        return r;

    /* A release that is broken already may be replaced, and is not expected to be healthy if it comes back. */
    uint64_t built = realtime_usec();
    bool was_healthy = *previous && probe(run, &(sd_id128_t){0}, IGNORE_ERROR("only its health matters")) >= 0;
    SCOPED(json_release)
    json_t *live = json_pack("{s:b, s:I}", "was_healthy", was_healthy, "built", (json_int_t) built);
    r = folder_flush(folder, err);
    if (r >= 0)
        r = stage_record_write(run->journal, "live", live, err);
    if (r >= 0)
        r = releases_swap(path, previous, link, err);
    if (r < 0)
        return r;
    job_note("%s/current is now %s", path, link);

    r = unit_job(run, true, &cause);
    if (r != UNIT_REFUSED)
        return r < 0 ? stage_end(result, STAGE_FAILED, "%s", cause.message) : 0;
    (void) stage_record_write(run->journal, "refused", live, err);
    return error_set(err, r, "%s", cause.message);
}

static void release_prune(const StageRun *run, const char *path, const char *link) {
    SCOPED(json_release) json_t *record = NULL, *oldest = NULL;
    SCOPED(strings_release) Strings spared = {0};
    Error err = {0};

    int r = stage_record_read(run->journal, "release", &record, &err);
    if (r >= 0)
        r = stage_record_read(run->oldest_journal, "release", &oldest, &err);
    strings_add(&spared, link);
    strings_adopt(&spared, json_bytes_text(oldest, "previous"));
    strings_adopt(&spared, json_bytes_text(record, "previous"));
    if (r < 0 || retire_oldest(run->state, path, (size_t) json_get_int(run->options, "keep"), &spared, &err) < 0)
        job_note("old releases stay: %s", err.message);
}

static int release_check(const StageRun *run, StageResult *result, Error *err) {
    const char *path = json_get_label(run->options, "path");
    SCOPED(memory_release) char *current = NULL, *link = releases_link_for(run->step, &run->head);
    SCOPED(memory_release) char *folder = xformat("%s/%s", path, link);
    Error cause = {0};

    int r = health_watch(run, (uint64_t) json_get_int(run->options, "soak"), &cause);
    if (r == HEALTH_UNKNOWN && access(folder, F_OK) == 0)
        return error_set(err, r, "%s", cause.message);
    if (r < 0)
        return gate_fail(folder, &cause, result, err);
    r = releases_current(path, &current, err);
    if (r < 0)
        return r;
    if (!text_equal(current, link)) {
        error_set(&cause, RELEASES_MOVED, "someone else changed '%s/current' during the check", path);
        return gate_fail(folder, &cause, result, err);
    }
    volume_settle(path);
    release_prune(run, path, link);
    return stage_end(result, STAGE_PASSED, "%s is live", link);
}

static bool link_resolves(const char *path, const char *link) {
    SCOPED(memory_release) char *folder = link[0] == '/' ? xstrdup(link) : xformat("%s/%s", path, link);
    return access(folder, F_OK) == 0 && !retire_has_begun(folder);
}

/* Brings back the release that the oldest journal replaced. */
static int release_withdraw(const StageRun *run, const char *path, const char *link, Error *err) {
    SCOPED(json_release) json_t *record = NULL, *live = NULL;
    SCOPED(memory_release) char *current = NULL;

    int r = stage_record_read(run->oldest_journal, "release", &record, err);
    if (r >= 0)
        r = stage_record_read(run->oldest_journal, "live", &live, err);
    if (r >= 0)
        r = record ? releases_current(path, &current, err) : error_set(err, -ENOENT, "the journal is gone");
    if (r < 0)
        return r;

    SCOPED(memory_release) char *previous = json_bytes_text(record, "previous");
    /* Beneath an unmounted volume there is no link either, which would pass for a first release that is undone. */
    if (!link_resolves(path, link) && !text_equal(current, link) && (!*previous || !text_equal(current, previous)))
        return error_set(err, -ENOENT, "'%s/%s' has vanished, or its volume is not mounted; it may still be live there",
                         path, link);
    if (!text_equal(current, previous)) {
        if (!text_equal(current, link))
            return error_set(err, RELEASES_MOVED, "someone else changed '%s/current', and their '%s' stays live", path,
                             current);
        if (*previous && !link_resolves(path, previous))
            return error_set(err, -ENOENT, "the release before it, '%s', is gone, so '%s' stays live", previous, link);
        r = releases_swap(path, link, previous, err);
        if (r < 0)
            return error_add(err, r, "'%s' may still be live", link);
    }

    SCOPED(json_release) json_t *refused = NULL;
    r = stage_record_read(run->journal, "refused", &refused, err);
    if (r < 0 || refused)
        return r;
    r = unit_job(run, *previous != '\0', err);
    if (!json_get_bool(live, "was_healthy")) {
        if (r < 0)
            job_note("%s; it was not healthy before either", err->message);
        *err = (Error){0};
        return 0;
    }
    if (r >= 0)
        r = health_watch(run, 0, err);
    if (r == HEALTH_UNKNOWN)
        return error_add(err, r, "'%s/current' is back at '%s', but whether that is healthy is not known", path,
                         previous);
    return r < 0 ? error_add(err, r, "'%s/current' is back at '%s', which was healthy and now is not", path, previous)
                 : 0;
}

/* Removes what the step made on disk, once it is not live. */
static int release_retire(const StageRun *run, Error *err) {
    const char *path = json_get_label(run->options, "path");
    SCOPED(memory_release) char *link = releases_link_for(run->step, &run->head);
    SCOPED(memory_release) char *releases = xformat("%s/releases", path);
    SCOPED(json_release) json_t *record = NULL, *live = NULL;

    int r = stage_record_read(run->journal, "release", &record, err);
    if (r >= 0)
        r = stage_record_read(run->journal, "live", &live, err);
    if (r < 0 || !record)
        return r;

    Error cause = {0};
    releases_tidy(path);
    if (retire_withdrawn(run->state, path, link, live != NULL, &cause) < 0)
        job_note("%s/%s stays: %s", path, link, cause.message);
    if (!json_get_bool(record, "had_releases"))
        (void) rmdir(releases);
    if (!json_get_bool(record, "had_path"))
        (void) rmdir(path);
    return 0;
}

static int release_undo(const StageRun *run, Error *err) {
    SCOPED(memory_release) char *link = releases_link_for(run->step, &run->head);
    SCOPED(json_release) json_t *live = NULL, *withdrawn = NULL;

    int r = stage_record_read(run->journal, "live", &live, err);
    if (r >= 0)
        r = stage_record_read(run->journal, "withdrawn", &withdrawn, err);
    if (r >= 0 && live && !withdrawn) {
        r = release_withdraw(run, json_get_label(run->options, "path"), link, err);
        /* It only spares a repeat from taking the removed release for a vanished one, and the disk may be full. */
        if (r >= 0)
            (void) stage_record_write(run->journal, "withdrawn", live, IGNORE_ERROR("a repeat copes without it"));
    }
    return r < 0 ? r : release_retire(run, err);
}

static void release_configured(const char *state, const json_t *stage) {
    volume_remember(state, json_get_label(stage, "path"));
}

const StageType stage_release = {
    .kind = {"release", options},
    .deploys_tree = true,
    .verb = "release the fix to",
    .configured = release_configured,
    .apply = release_apply,
    .check = release_check,
    .undo = release_undo,
    .retire = release_retire,
};
