#include "sandbox/service/live/live.h"

#include "base/log.h"
#include "sandbox/service/live/criu.h"
#include "sandbox/service/policy.h"
#include "sandbox/service/requests/requests.h"

/* Processes are idle while each slice of time sees them use less than this many thousandths of a CPU. */
#define IDLE_CPUS 20
#define IDLE_SLICE_USEC (5 * USEC_PER_SEC)
/* A dump that fails has stopped the processes for nothing. */
#define RETRY_USEC USEC_PER_MINUTE

static int policy_check_criu(const Sandbox *sandbox, const json_t *policy, Error *err) {
    const Runtime *runtime = NULL;
    int r = runtime_find(json_get_text(policy, "runtime"), &runtime, err);
    return r < 0 ? r : criu_check(sandbox->settings->criu, runtime, err);
}

/* Returns whether there are processes to dump. */
static int dump_check(const Sandbox *sandbox, const json_t *policy, Error *err) {
    if (sandbox->owner)
        return error_set(err, -EINVAL, "only a named sandbox keeps processes");
    int r = policy_check_criu(sandbox, policy, err);
    if (r >= 0 && sandbox->writers > 0)
        return error_set(err, -EBUSY,
                         "a command or an upload is running in it, and is tied to its caller; start "
                         "servers in the background");
    return r < 0 ? r : !sandbox_is_still(sandbox);
}

static int sandbox_dump(Sandbox *sandbox, Dump dump, Error *err) {
    dump.criu = sandbox->settings->criu;
    dump.pool = sandbox->pool;
    int r = container_dump(sandbox->container, &dump, err);
    if (r != -EINTR)
        return r;
    container_release(&sandbox->container);
    return error_add(err, -EIO, "its processes were ended, as they may have been damaged");
}

typedef struct Capture {
    Volume *source, *frozen, *images;
} Capture;

static void capture_release(Capture *capture) {
    volume_unref(capture->frozen);
    volume_unref(capture->images);
}

static int capture_files(void *userdata, Volume *images, Error *err) {
    Capture *capture = userdata;
    capture->images = volume_ref(images);
    return volume_freeze(capture->source, &capture->frozen, err);
}

int live_capture(Sandbox *parent, const json_t *fork_policy, Volume **ret_frozen, Volume **ret_images, Error *err) {
    SCOPED(capture_release) Capture capture = {parent->volume, NULL, volume_ref(parent->images)};
    int r = dump_check(parent, fork_policy, err);
    if (r > 0)
        r = sandbox_dump(parent, (Dump){.leave_running = true, .on_dumped = capture_files, .userdata = &capture}, err);
    if (r < 0 || (!capture.frozen && (r = sandbox_freeze(parent, &capture.frozen, err)) < 0))
        return r;
    *ret_frozen = MOVE(capture.frozen);
    *ret_images = MOVE(capture.images);
    return 0;
}

int live_resume(Sandbox *sandbox, const Volume *images, Error *err) {
    CgroupUsage before = cgroup_usage(sandbox->cgroup);
    volume_release(&sandbox->frozen);
    int r = sandbox_launch_from(sandbox, images, err);
    if (r < 0 && cgroup_usage(sandbox->cgroup).oom_kills > before.oom_kills)
        return error_set(err, -ENOTSUP, "the processes do not fit in a memory limit of %s",
                         size_text(policy_number(sandbox->policy, POLICY_MEMORY)).text);
    if (r < 0 && cgroup_usage(sandbox->cgroup).forks_refused > before.forks_refused)
        return error_add(err, -ENOTSUP, "the processes do not fit in its limit on processes");
    if (r < 0)
        return r == -EINTR ? err->code = -ENOTSUP : r;
    sandbox->used = true;
    sandbox->lingers = true;
    sandbox->services_start = sandbox->starts;
    sandbox->idle = (Idle){0};
    return 0;
}

/* Changes the images in memory and in the record, or in neither. */
static int images_set(Registry *registry, Sandbox *sandbox, Volume *images, Error *err) {
    Volume *old = sandbox->images;
    sandbox->images = images;
    int r = registry_save(registry, sandbox, err);
    sandbox->images = r < 0 ? old : volume_ref(images);
    if (r >= 0)
        volume_unref(old);
    return r;
}

typedef struct Hibernation {
    Registry *registry;
    Sandbox *sandbox;
} Hibernation;

/* CRIU dumps some things that it cannot restore, so the processes end only once a throwaway fork has come up. */
static int images_try(const Sandbox *sandbox, const Volume *images, Error *err) {
    SCOPED(sandbox_release) Sandbox *trial = sandbox_new_like(sandbox);
    int r = volume_freeze(sandbox->volume, &trial->frozen, err);
    if (r >= 0 && (r = sandbox_thaw(trial, trial->frozen, &trial->volume, err)) >= 0)
        r = live_resume(trial, images, err);
    return r < 0 ? error_add(err, r, "it would not wake") : 0;
}

static int images_commit(void *userdata, Volume *images, Error *err) {
    const Hibernation *hibernation = userdata;
    int r = images_try(hibernation->sandbox, images, err);
    if (r < 0)
        return r;
    if (syncfs(images->pool->volumes_fd) < 0)
        return error_add(err, -errno, "cannot write the images to disk");
    return images_set(hibernation->registry, hibernation->sandbox, images, err);
}

static int hibernation_begin(Registry *registry, Sandbox *sandbox, Error *err) {
    int r = sandbox->images ? 0 : dump_check(sandbox, sandbox->policy, err);
    if (r <= 0)
        return r;

    uint64_t limit = policy_number(sandbox->policy, POLICY_DISK), used = volume_usage(sandbox->volume).bytes;
    r = sandbox_dump(sandbox,
                     (Dump){.byte_limit = limit == 0     ? 0
                                          : limit > used ? limit - used
                                                         : 1,
                            .on_dumped = images_commit,
                            .userdata = &(Hibernation){registry, sandbox}},
                     err);
    /* Once the record names the images, the processes may not go on, whatever became of CRIU. */
    if (!sandbox->images)
        return r;
    container_release(&sandbox->container);
    sandbox->idle = (Idle){0};
    *err = (Error){0};
    return 0;
}

int hibernation_end(Registry *registry, Sandbox *sandbox, Error *err) {
    HOLD(&sandbox->mutex);
    SCOPED(volume_release) Volume *images = volume_ref(sandbox->images);
    Error lost = {0};

    sandbox->idle = (Idle){0};
    if (!images)
        return 0;
    int r = policy_check_criu(sandbox, sandbox->policy, err);
    if (r >= 0 && (r = images_set(registry, sandbox, NULL, err)) >= 0 && (r = live_resume(sandbox, images, err)) >= 0)
        return 0;
    if (!sandbox->images && images_set(registry, sandbox, images, &lost) < 0)
        return error_add(err, r, "cannot wake '%s', and its processes are lost", sandbox->name.text);
    return error_add(
        err, r, "cannot wake '%s' (`darn sandbox hibernate %s --discard` gives up its processes and keeps its files)",
        sandbox->name.text, sandbox->name.text);
}

/* Ends a slice of time if one is due. Returns whether it completes the policy's idle time. */
static bool idle_measure(Sandbox *sandbox, uint64_t wanted_usec) {
    Idle *idle = &sandbox->idle;
    uint64_t now = monotonic_usec(), slice = now - idle->slice_began_usec;
    if (idle->since_usec > 0 && slice < (wanted_usec < IDLE_SLICE_USEC ? wanted_usec : IDLE_SLICE_USEC))
        return false;

    /* Processes that use all of a small limit are busy too. */
    uint64_t cpu_usec = cgroup_usage(sandbox->cgroup).cpu_usec, half = policy_number(sandbox->policy, POLICY_CPUS) / 2;
    uint64_t share = half > 0 && half < IDLE_CPUS ? half : IDLE_CPUS;
    if (idle->since_usec == 0 || (cpu_usec - idle->cpu_usec) * 1000 > slice * share)
        idle->since_usec = now;
    idle->slice_began_usec = now;
    idle->cpu_usec = cpu_usec;
    return now - idle->since_usec >= wanted_usec && now >= idle->retry_usec;
}

void hibernation_tend(Registry *registry, Sandbox *sandbox) {
    uint64_t wanted_usec = policy_number(sandbox->policy, POLICY_HIBERNATE);
    Idle *idle = &sandbox->idle;
    Error err = {0};

    if (sandbox->writers > 0)
        idle->since_usec = 0;
    if (wanted_usec == 0 || sandbox->writers > 0 || !idle_measure(sandbox, wanted_usec))
        return;
    int r = idle->cpu_usec > 0 ? hibernation_begin(registry, sandbox, &err)
                               : policy_check_criu(sandbox, sandbox->policy, &err);
    if (r >= 0 && idle->cpu_usec == 0 && !sandbox->images)
        r = error_set(&err, -ENOTSUP, "no cgroup counts its CPU time, so it is not known to be idle");
    if (r >= 0)
        return;
    if (strcmp(idle->refusal.message, err.message) != 0)
        log_warning("cannot hibernate '%s': %s", sandbox->name.text, err.message);
    idle->refusal = err;
    idle->since_usec = 0;
    idle->retry_usec = monotonic_usec() + RETRY_USEC;
}

int hibernate_serve(ServiceCall *call, Error *err) {
    Registry *registry = call->connection->registry;
    Sandbox *sandbox = call->sandbox;

    HOLD(&sandbox->mutex);
    int r = sandbox_settle(sandbox, err);
    if (r < 0)
        return r;
    if (json_get_bool(call->request, "discard"))
        return sandbox->images ? images_set(registry, sandbox, NULL, err) : 0;
    r = hibernation_begin(registry, sandbox, err);
    return r < 0 ? error_add(err, r, "cannot hibernate '%s'", sandbox->name.text) : 0;
}
