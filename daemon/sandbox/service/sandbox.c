#include "sandbox/service/sandbox.h"

#include <fcntl.h>

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "sandbox/init/protocol.h"
#include "sandbox/service/live/pause.h"
#include "sandbox/service/policy.h"
#include "sandbox/wire.h"

/* One write is often followed by another, which would waste the spares made in between. */
#define SPARE_QUIET_USEC (100 * USEC_PER_MSEC)

Sandbox *sandbox_new(Pool *pool, const Host *host, const Settings *settings) {
    Sandbox *sandbox = xalloc(sizeof *sandbox);
    *sandbox =
        (Sandbox){.pool = pool, .host = host, .settings = settings, .references = 1, .gateway_socket.listen_fd = -1};
    sandbox->created_usec = realtime_usec();
    pthread_mutex_init(&sandbox->mutex, NULL);
    return sandbox;
}

Sandbox *sandbox_new_like(const Sandbox *parent) {
    Sandbox *sandbox = sandbox_new(parent->pool, parent->host, parent->settings);
    sandbox->uid = parent->uid;
    sandbox->root = xstrdup(parent->root);
    sandbox->policy = json_incref(parent->policy);
    sandbox->expose = json_incref(parent->expose);
    return sandbox;
}

Sandbox *sandbox_ref(Sandbox *sandbox) {
    sandbox->references++;
    return sandbox;
}

void sandbox_unref(Sandbox *sandbox) {
    if (--sandbox->references > 0)
        return;
    sandbox_close(sandbox);
    cgroup_free(sandbox->cgroup);
    volume_unref(sandbox->images);
    volume_unref(sandbox->frozen);
    volume_unref(sandbox->volume);
    history_release(&sandbox->history);
    json_decref(sandbox->expose);
    json_decref(sandbox->labels);
    json_decref(sandbox->policy);
    json_decref(sandbox->old_policies);
    json_decref(sandbox->profile);
    strings_release(&sandbox->hidden);
    buffer_release(&sandbox->notices);
    free(sandbox->root);
    pthread_mutex_destroy(&sandbox->mutex);
    free(sandbox);
}

uint64_t sandbox_expiry(const Sandbox *sandbox) {
    uint64_t ttl_usec = policy_number(sandbox->policy, POLICY_TTL);
    return ttl_usec > 0 ? sandbox->created_usec + ttl_usec : UINT64_MAX;
}

void sandbox_close(Sandbox *sandbox) {
    HOLD(&sandbox->mutex);
    sandbox->closed = true;
    container_release(&sandbox->container);
    sandbox_charge(sandbox, true);
    gateway_socket_release(&sandbox->gateway_socket);
    while (sandbox->spare_count > 0)
        sandbox_unref(sandbox->spares[--sandbox->spare_count]);
}

int sandbox_settle(Sandbox *sandbox, Error *err) {
    if (sandbox->owner && sandbox->used && sandbox->writers == 0)
        container_release(&sandbox->container);
    return sandbox->closed ? error_set(err, -ENOENT, "the sandbox '%s' was removed", sandbox->name.text) : 0;
}

json_t *sandbox_usage(const Sandbox *sandbox) {
    CgroupUsage now = cgroup_usage(sandbox->cgroup);
    SandboxUsage usage = {
        .cpu_usec = sandbox->past.cpu_usec + now.cpu_usec,
        .peak_memory = now.peak_memory > sandbox->past.peak_memory ? now.peak_memory : sandbox->past.peak_memory,
        .disk_bytes = volume_usage(sandbox->volume).bytes + (sandbox->images ? volume_usage(sandbox->images).bytes : 0),
    };
    return fields_write(sandbox_usage_fields, &usage);
}

void sandbox_halt(Sandbox *sandbox, const Error *why) {
    if (!sandbox->container)
        return;
    sandbox->halted_start = sandbox->starts;
    sandbox->halted_why = *why;
    container_release(&sandbox->container);
}

static CgroupLimits cgroup_limits_of(const json_t *policy) {
    return (CgroupLimits){.memory = policy_number(policy, POLICY_MEMORY),
                          .cpus = policy_number(policy, POLICY_CPUS),
                          .pids = policy_number(policy, POLICY_PIDS)};
}

int sandbox_replace_policy(Sandbox *sandbox, json_t *policy, Error *err) {
    CgroupLimits limits = cgroup_limits_of(policy);

    int r = sandbox->cgroup ? cgroup_set_limits(sandbox->cgroup, &limits, err) : 0;
    if (r < 0)
        return r;
    while (sandbox->spare_count > 0)
        sandbox_unref(sandbox->spares[--sandbox->spare_count]);
    sandbox->old_policies = sandbox->old_policies ?: json_array();
    json_array_append_new(sandbox->old_policies, sandbox->policy);
    sandbox->policy = json_incref(policy);
    return 0;
}

void sandbox_charge(Sandbox *sandbox, bool settled) {
    uint64_t before = sandbox->charged_usec, now = cgroup_usage(sandbox->cgroup).cpu_usec;

    sandbox->charged_usec = now > before ? now : before;
    if (sandbox->profile)
        terms_cache_charge(sandbox->host->terms, sandbox->profile, sandbox->charged_usec - before, settled);
}

/* Supervisors inside the sandbox write these files (init/protocol.h), so they are untrusted. */
static void log_file_read(const Volume *volume, const char *name, const char *suffix, size_t limit, Buffer *out) {
    SCOPED(memory_release) char *path = xformat("%s/own" SERVICE_LOGS "/%s%s", volume->id, name, suffix);
    SCOPED(entry_release) Entry entry = {0};

    if (entry_read(volume->pool->volumes_fd, path, limit, &entry, IGNORE_ERROR("it has written none")) >= 0 &&
        entry.mode == ENTRY_FILE)
        buffer_append(out, buffer_text(&entry.content), entry.content.size);
}

void service_log_read(const Volume *volume, const char *name, Buffer *out) {
    log_file_read(volume, name, ".log.1", (size_t) SERVICE_LOG_LIMIT, out);
    log_file_read(volume, name, ".log", (size_t) SERVICE_LOG_LIMIT, out);
}

json_t *services_describe(const Sandbox *sandbox) {
    bool begun =
        sandbox->container && sandbox->services_start == sandbox->starts && container_is_alive(sandbox->container);
    json_t *list = json_array();

    FOR_EACH_ITEM (service, json_object_get(sandbox->policy, "services")) {
        SCOPED(buffer_release) Buffer text = {0};
        if (begun || sandbox->images)
            log_file_read(sandbox->volume, json_get_label(service, "name"), ".state", KIB, &text);
        const char *state = buffer_text(&text), *reason = text_after(state, "failed ");
        /* A start is killed with its caller, and has no time to say so. */
        if (!(text_equal(state, "starting") && sandbox->writers > 0) && !text_equal(state, "running"))
            state = reason ? "failed" : "stopped";
        else if (sandbox->images)
            state = "hibernated";
        json_array_append_new(list, json_pack("{ss ss so*}", "name", json_get_label(service, "name"), "state", state,
                                              "reason", reason ? json_text(reason) : NULL));
    }
    return list;
}

json_t *sandbox_to_json(Sandbox *sandbox) {
    HOLD(&sandbox->mutex);
    uint64_t expiry = sandbox_expiry(sandbox);
    json_t *tags = json_array();
    int ready = 0;

    for (const Tag *tag = sandbox->history.tags; tag; tag = tag->next)
        if (!text_equal(tag->name, TAG_ORIGIN))
            json_array_append_new(
                tags, json_pack("{ss sI}", "name", tag->name, "created_usec", (json_int_t) tag->created_usec));
    for (size_t i = 0; i < sandbox->spare_count; i++)
        ready += sandbox->spares[i]->frozen == sandbox->frozen;
    bool has_processes = sandbox->container && !sandbox_is_still(sandbox);
    const Error *refusal = &sandbox->idle.refusal;
    return json_pack("{ss so? ss so sO sI so sO so sb si so so}", "state",
                     sandbox->images ? "hibernated"
                     : has_processes ? "running"
                                     : "stopped",
                     "awake_why", has_processes && refusal->code != 0 ? json_text(refusal->message) : NULL, "name",
                     sandbox->name.text, "root", json_text(sandbox->root), "labels", sandbox->labels, "created_usec",
                     (json_int_t) sandbox->created_usec, "expires_usec",
                     expiry == UINT64_MAX ? json_null() : json_integer((json_int_t) expiry), "policy", sandbox->policy,
                     "tags", tags, "running", sandbox->container && container_is_alive(sandbox->container), "spares",
                     ready, "usage", sandbox_usage(sandbox), "services", services_describe(sandbox));
}

bool sandbox_is_still(const Sandbox *sandbox) {
    const Container *container = sandbox->container;
    return sandbox->writers == 0 &&
           (!container || !sandbox->used || !container_is_alive(container) || container_is_idle(container));
}

int sandbox_freeze(Sandbox *sandbox, Volume **ret_frozen, Error *err) {
    if (sandbox->frozen) {
        *ret_frozen = volume_ref(sandbox->frozen);
        return 0;
    }

    bool still = sandbox_is_still(sandbox);
    SCOPED(pause_release) Pause pause = {0};
    bool runs = !still && sandbox->container && container_is_alive(sandbox->container);
    int r = runs ? pause_begin(sandbox->container, sandbox->cgroup, &pause, err) : 0;
    if (r >= 0)
        r = volume_freeze(sandbox->volume, ret_frozen, err);
    if (r >= 0 && still)
        sandbox->frozen = volume_ref(*ret_frozen);
    return r;
}

int sandbox_thaw(const Sandbox *sandbox, Volume *frozen, Volume **ret_volume, Error *err) {
    SCOPED(volume_release) Volume *volume = NULL;
    int r = volume_fork(frozen, &volume, err);
    if (r < 0 || (r = volume_limit(volume, policy_number(sandbox->policy, POLICY_DISK), err)) < 0)
        return r;
    *ret_volume = MOVE(volume);
    return 0;
}

int sandbox_write_begin(Sandbox *sandbox, Volume **ret_volume, Error *err) {
    HOLD(&sandbox->mutex);
    int r = sandbox_settle(sandbox, err);
    if (r < 0)
        return r;
    volume_release(&sandbox->frozen);
    sandbox->writers++;
    *ret_volume = volume_ref(sandbox->volume);
    return 0;
}

static int writer_check(const Sandbox *sandbox, const Volume *volume, Error *err) {
    if (sandbox->closed)
        return error_set(err, -ENOENT, "the sandbox '%s' was removed", sandbox->name.text);
    if (sandbox->volume != volume)
        return error_set(err, -ESTALE, "the sandbox '%s' was rolled back meanwhile", sandbox->name.text);
    return 0;
}

int sandbox_write_end(Sandbox *sandbox, const Volume *volume, Error *err) {
    HOLD(&sandbox->mutex);
    sandbox->writers--;
    sandbox->spares_due_usec = monotonic_usec() + SPARE_QUIET_USEC;
    return writer_check(sandbox, volume, err);
}

int sandbox_launch(Sandbox *sandbox, Error *err) {
    if (sandbox->images)
        return error_set(err, -EBUSY, "the sandbox '%s' hibernates", sandbox->name.text);
    return sandbox_launch_from(sandbox, NULL, err);
}

/* Puts in the plan the secret files that it would show, and ends a container that was started before one of them was.
 */
static void secrets_follow(Sandbox *sandbox, MountPlan *plan) {
    SCOPED(strings_release) Strings all = {0};
    Error why = {0};

    terms_cache_secrets(sandbox->host->terms, &all);
    json_to_strings(json_object_get(sandbox->policy, "secret_files"), &all);
    FOR_EACH_STRING (path, &all) {
        if (!mounts_would_show(plan, path) || strings_search(&sandbox->hidden, path))
            continue;
        strings_add(&sandbox->hidden, path);
        strings_sort(&sandbox->hidden);
        (void) error_set(&why, -EPERM, "the sandbox was stopped because it showed a file that is now a secret");
        sandbox_halt(sandbox, &why);
    }
    plan->secrets = &sandbox->hidden;
}

int sandbox_launch_from(Sandbox *sandbox, const Volume *images, Error *err) {
    const json_t *policy = sandbox->policy;
    CgroupLimits limits = cgroup_limits_of(policy);
    MountPlan plan = {
        .host = sandbox->host, .volume_id = sandbox->volume->id, .root = sandbox->root, .expose = sandbox->expose};
    const Runtime *runtime = NULL;
    int r = settings_rootfs(sandbox->settings, policy, &plan.rootfs_path, err);
    if (r < 0)
        return r;

    secrets_follow(sandbox, &plan);
    if (sandbox->container && container_is_alive(sandbox->container))
        return 0;
    container_release(&sandbox->container);
    if ((r = runtime_find(json_get_text(policy, "runtime"), &runtime, err)) < 0 ||
        (r = gateway_socket_make(&sandbox->gateway_socket, err)) < 0 ||
        (!sandbox->cgroup && (r = cgroup_create(sandbox->pool->cgroups, &limits, &sandbox->cgroup, err)) < 0))
        return r;
    buffer_release(&sandbox->notices);
    plan.services = json_object_get(policy, "services");
    plan.notices = &sandbox->notices;
    plan.gateway_socket = sandbox->gateway_socket.folder;
    plan.cgroup = sandbox->cgroup;
    plan.images_id = images ? images->id : NULL;
    plan.criu = sandbox->settings->criu;
    plan.no_system_packages = sandbox->settings->no_system_packages;
    sandbox->starts++;
    sandbox->used = false;

    /* Starting writes a little, and a sandbox at its disk limit must start for anything to be deleted in it. */
    HOLD(&sandbox->volume->share.mutex);
    QuotaUsage disk = volume_usage(sandbox->volume);
    if (disk.full && (r = volume_limit(sandbox->volume, disk.bytes + 8 * MIB, err)) < 0)
        return r;
    r = container_start(runtime, &plan, &sandbox->container, err);
    return disk.full && volume_limit(sandbox->volume, disk.limit, err) < 0 ? err->code : r;
}

int sandbox_start(Sandbox *sandbox, const Volume *volume, Start *ret_start, Error *err) {
    HOLD(&sandbox->mutex);
    int r = writer_check(sandbox, volume, err);
    if (r < 0)
        return r;
    if ((r = sandbox_launch(sandbox, err)) < 0)
        return error_add(err, r, "cannot start the sandbox");
    sandbox->used = true;
    sandbox->lingers = !sandbox->owner;
    *ret_start = (Start){fcntl(sandbox->container->control_fd, F_DUPFD_CLOEXEC, 3),
                         sandbox->starts,
                         sandbox->container->pid,
                         sandbox->cgroup,
                         .is_named = !sandbox->owner,
                         .has_listener = sandbox->gateway_socket.listen_fd >= 0,
                         .notices = xstrdup(buffer_text(&sandbox->notices))};
    return ret_start->control_fd < 0 ? error_add(err, -errno, "cannot reach the sandbox") : 0;
}

/* Growing takes a commit, which lasts seconds beside heavy writers, who would meanwhile run into the pool's end. */
int sandbox_keep_room(Sandbox *sandbox, Error *err) {
    PoolLevel level = pool_level(sandbox->pool);
    if (level != POOL_BEHIND)
        return level == POOL_LOW ? pool_reserve(sandbox->pool, 0, err) : 0;

    HOLD(&sandbox->mutex);
    SCOPED(pause_release) Pause pause = {0};
    Error unpaused = {0};
    if (sandbox->container && container_is_alive(sandbox->container) &&
        pause_begin(sandbox->container, sandbox->cgroup, &pause, &unpaused) < 0)
        log_warning("'%s' goes on while the pool grows: %s", sandbox->name.text, unpaused.message);
    return pool_catch_up(sandbox->pool, err);
}

void sandbox_stop(Sandbox *sandbox, unsigned number) {
    HOLD(&sandbox->mutex);
    if (sandbox->starts == number)
        container_release(&sandbox->container);
}
