/* The requests that make, rename and remove sandboxes. */
#include <stdio.h>

#include "base/quantity.h"
#include "sandbox/service/bound.h"
#include "sandbox/service/isolation/expose.h"
#include "sandbox/service/live/live.h"
#include "sandbox/service/policy.h"
#include "sandbox/service/requests/requests.h"
#include "sandbox/service/spares.h"
#include "sandbox/service/storage/layout.h"

#define LABELS_LIMIT (256 * KIB)
#define SPARES_PER_USER 64

static int labels_check(const json_t *labels, Error *err) {
    if (!json_is_object(labels) || json_dumpb(labels, NULL, 0, JSON_COMPACT) > LABELS_LIMIT)
        return error_set(err, -EINVAL, "labels must be an object of at most %s", size_text(LABELS_LIMIT).text);
    return 0;
}

/* Checks what create and fork have in common, before either does any work on disk. */
static int spec_check(ServiceCall *call, json_t **ret_policy, Error *err) {
    Registry *registry = call->connection->registry;
    const char *name = json_get_text(call->request, "as");
    const json_t *labels = json_object_get(call->request, "labels");

    int r = name ? request_check_name(name, "sandbox", err) : 0;
    if (r < 0 || (labels && (r = labels_check(labels, err)) < 0) ||
        (r = registry_check_room(registry, call->connection->uid, name ?: "", call->profile, err)) < 0)
        return r;
    r = settings_policy(registry->settings, call->sandbox ? call->sandbox->policy : NULL,
                        json_object_get(call->request, "policy"), ret_policy, err);
    if (r >= 0)
        r = bound_policy(call->profile, json_object_get(call->request, "policy"), *ret_policy, err);
    return r < 0 ? r : runtime_find(json_get_text(*ret_policy, "runtime"), &(const Runtime *){NULL}, err);
}

static int sandbox_publish(ServiceCall *call, Sandbox *sandbox, Error *err) {
    const char *name = json_get_text(call->request, "as");
    json_t *labels = json_object_get(call->request, "labels");

    if (labels || !sandbox->labels) {
        json_decref(sandbox->labels);
        sandbox->labels = json_incref(labels) ?: json_object();
    }
    snprintf(sandbox->name.text, sizeof sandbox->name.text, "%s%s", name ?: "tmp-", name ? "" : sandbox->volume->id);
    sandbox->owner = name ? NULL : call->connection;
    sandbox->created_usec = realtime_usec();
    json_set_text(call->reply, "name", sandbox->name.text);

    sandbox->profile = json_incref(call->profile);

    int r = registry_add(call->connection->registry, sandbox, err);
    if (r >= 0 && (sandbox->lingers || sandbox_expiry(sandbox) != UINT64_MAX))
        upkeep_wake(call->connection->upkeep);
    return r;
}

static int expose_take(ServiceCall *call, Sandbox *sandbox, Error *err) {
    const json_t *list = json_object_get(call->request, "expose");
    const Wire *wire = &call->connection->wire;
    if (json_array_size(list) != wire->fd_count)
        return error_set(err, -EPROTO, "each exposed path must come with one descriptor");
    return wire->fd_count > 0 ? expose_admit(sandbox->host, wire->fd, list, wire->fds, &sandbox->expose, err) : 0;
}

int create_serve(ServiceCall *call, Error *err) {
    Registry *registry = call->connection->registry;
    SCOPED(sandbox_release) Sandbox *sandbox = sandbox_new(registry->pool, registry->host, registry->settings);
    SCOPED(memory_release) char *root = NULL;
    json_t *policy = NULL;

    sandbox->uid = call->connection->uid;
    int r = spec_check(call, &policy, err);
    sandbox->policy = policy;
    if (r < 0 || (r = request_text(json_object_get(call->request, "root"), &root, err)) < 0 ||
        (r = layout_check_root(root, &sandbox->root, err)) < 0 ||
        (r = bound_check_root(call->profile, sandbox->root, err)) < 0 || (r = expose_take(call, sandbox, err)) < 0 ||
        (r = volume_create(registry->pool, &sandbox->volume, err)) < 0 ||
        (r = volume_limit(sandbox->volume, policy_number(sandbox->policy, POLICY_DISK), err)) < 0)
        return r;
    return sandbox_publish(call, sandbox, err);
}

/* Takes all that the fork inherits at one moment. It has a volume only if it is a spare. 'ret_images' is NULL
 * unless it is live. */
static int fork_begin(Sandbox *parent, json_t *policy, Sandbox **ret_fork, Volume **ret_images, Error *err) {
    SCOPED(volume_release) Volume *frozen = NULL;
    HOLD(&parent->mutex);
    int r = sandbox_settle(parent, err);
    if (r < 0 || (r = ret_images ? live_capture(parent, policy, &frozen, ret_images, err)
                                 : sandbox_freeze(parent, &frozen, err)) < 0)
        return r;

    Sandbox *fork = (ret_images ? NULL : spares_take(parent, policy)) ?: sandbox_new_like(parent);
    json_decref(fork->policy);
    fork->policy = json_incref(policy);
    fork->labels = json_incref(parent->labels);
    history_fork(&parent->history, frozen, &fork->history);
    volume_unref(fork->frozen);
    fork->frozen = MOVE(frozen);
    *ret_fork = fork;
    return 0;
}

static int fork_attempt(ServiceCall *call, Error *err) {
    SCOPED(sandbox_release) Sandbox *fork = NULL;
    SCOPED(json_release) json_t *policy = NULL;
    SCOPED(volume_release) Volume *images = NULL;
    bool is_named = json_get_text(call->request, "as"), live = json_get_bool(call->request, "live");

    if (live && !is_named)
        return error_set(err, -EINVAL, "a live fork needs a name");
    if (json_array_size(json_object_get(call->request, "expose")) > 0)
        return error_set(err, -EPERM, "a fork cannot add to its parent's 'expose'");
    call->sandbox->is_base = true;
    int r = spec_check(call, &policy, err);
    if (r < 0 || (r = fork_begin(call->sandbox, policy, &fork, live ? &images : NULL, err)) < 0 ||
        (!fork->volume && (r = sandbox_thaw(fork, fork->frozen, &fork->volume, err)) < 0) ||
        (images && (r = live_resume(fork, images, err)) < 0))
        return r;
    r = sandbox_publish(call, fork, err);
    if (r >= 0 && is_named && !live && !call->profile && fork->pool->backend == &backend_btrfs) {
        HOLD(&call->sandbox->mutex);
        spares_expect(call->sandbox);
    }
    return r;
}

/* The parent may be replaced between finding it and locking it. Its name then leads to its successor. */
int fork_serve(ServiceCall *call, Error *err) {
    ServiceConnection *connection = call->connection;
    for (;;) {
        SCOPED(sandbox_release) Sandbox *successor = NULL;
        int r = fork_attempt(call, err);
        if (r != -ENOENT ||
            registry_find(connection->registry, connection->uid, json_get_label(call->request, "name"), &successor,
                          IGNORE_ERROR("the first error stands")) < 0 ||
            successor == call->sandbox)
            return r;
        sandbox_unref(call->sandbox);
        call->sandbox = MOVE(successor);
        *err = (Error){0};
    }
}

int destroy_serve(ServiceCall *call, Error *err) {
    ServiceConnection *connection = call->connection;
    SCOPED(sandbox_release) Sandbox *sandbox = NULL;
    if (registry_find(connection->registry, connection->uid, json_get_label(call->request, "name"), &sandbox,
                      IGNORE_ERROR("already gone is success")) < 0)
        return 0;
    return registry_remove(connection->registry, sandbox, err);
}

int rename_serve(ServiceCall *call, Error *err) {
    const char *name = json_get_label(call->request, "as");
    SCOPED(sandbox_release) Sandbox *replaced = NULL;

    int r = request_check_name(name, "sandbox", err);
    if (r >= 0) {
        HOLD(&call->sandbox->mutex);
        if ((r = sandbox_settle(call->sandbox, err)) >= 0)
            r = registry_rename(call->connection->registry, call->sandbox, name,
                                json_get_bool(call->request, "replace"), call->profile, &replaced, err);
    }
    if (replaced)
        sandbox_close(replaced);
    return r;
}

int label_serve(ServiceCall *call, Error *err) {
    Sandbox *sandbox = call->sandbox;
    json_t *labels = json_object_get(call->request, "labels");
    int r = labels_check(labels, err);
    if (r < 0)
        return r;

    HOLD(&sandbox->mutex);
    json_t *old = sandbox->labels;
    sandbox->labels = json_incref(labels);
    r = registry_save(call->connection->registry, sandbox, err);
    if (r < 0)
        sandbox->labels = old;
    json_decref(r < 0 ? labels : old);
    return r;
}

static bool is_sibling(const Sandbox *sandbox, const void *other) {
    return sandbox != other && sandbox->uid == ((const Sandbox *) other)->uid;
}

static int spares_want(ServiceCall *call, int64_t count, Error *err) {
    static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
    SCOPED(sandboxes_release) Sandboxes others = {0};
    int64_t total = count;

    HOLD(&counting);
    others = registry_select(call->connection->registry, is_sibling, call->sandbox);
    for (size_t i = 0; i < others.count; i++)
        total += others.items[i]->spares_wanted;
    if (total > SPARES_PER_USER)
        return error_set(err, -EMFILE, "a user may keep at most %d spares", SPARES_PER_USER);
    call->sandbox->spares_until_usec = 0;
    call->sandbox->spares_wanted = (unsigned) count;
    return 0;
}

int spares_serve(ServiceCall *call, Error *err) {
    int64_t count = json_get_int(call->request, "count");
    if (count < 0 || count > SANDBOX_SPARE_LIMIT)
        return error_set(err, -EINVAL, "a sandbox may keep at most %d spares", SANDBOX_SPARE_LIMIT);
    if (call->profile && count > 0)
        return error_set(err, -EPERM, "a user who is bound to a profile keeps no spares");
    int r = spares_want(call, count, err);
    spares_prune(call->sandbox);
    return r;
}
