#include "sandbox/service/sandbox.h"

#include <fcntl.h>

#include "sandbox/service/lock.h"

Sandbox *sandbox_new(void) {
    Sandbox *sandbox = xalloc(sizeof *sandbox);
    sandbox->references = 1;
    sandbox->runtime = &runtime_crun;
    pthread_mutex_init(&sandbox->mutex, NULL);
    return sandbox;
}

Sandbox *sandbox_ref(Sandbox *sandbox) {
    sandbox->references++;
    return sandbox;
}

void sandbox_unref(Sandbox *sandbox) {
    if (--sandbox->references > 0)
        return;
    container_free(sandbox->container);
    volume_unref(sandbox->frozen);
    volume_unref(sandbox->volume);
    volume_unref(sandbox->origin);
    json_decref(sandbox->labels);
    free(sandbox->root);
    pthread_mutex_destroy(&sandbox->mutex);
    free(sandbox);
}

void sandbox_close(Sandbox *sandbox) {
    HOLD(&sandbox->mutex);
    sandbox->closed = true;
    container_release(&sandbox->container);
}

static int open_check(const Sandbox *sandbox, Error *err) {
    return sandbox->closed ? error_set(err, -ENOENT, "the sandbox '%s' was removed", sandbox->name.text) : 0;
}

int sandbox_freeze(Sandbox *sandbox, Volume **ret_frozen, Error *err) {
    HOLD(&sandbox->mutex);
    int r = open_check(sandbox, err);
    if (r < 0)
        return r;
    if (sandbox->frozen) {
        *ret_frozen = volume_ref(sandbox->frozen);
        return 0;
    }

    bool still = sandbox->writers == 0 && (!sandbox->container || container_is_idle(sandbox->container));
    r = volume_freeze(sandbox->volume, ret_frozen, err);
    if (r >= 0 && still)
        sandbox->frozen = volume_ref(*ret_frozen);
    return r;
}

int sandbox_write_begin(Sandbox *sandbox, Error *err) {
    HOLD(&sandbox->mutex);
    int r = open_check(sandbox, err);
    if (r < 0)
        return r;
    volume_release(&sandbox->frozen);
    sandbox->writers++;
    return 0;
}

int sandbox_write_end(Sandbox *sandbox, Error *err) {
    HOLD(&sandbox->mutex);
    if (--sandbox->writers == 0 && sandbox->owner)
        container_release(&sandbox->container);
    return open_check(sandbox, err);
}

int sandbox_start(Sandbox *sandbox, int *ret_control_fd, unsigned *ret_start, Error *err) {
    HOLD(&sandbox->mutex);
    int r = open_check(sandbox, err);
    if (r < 0)
        return r;
    if (sandbox->container && !container_is_alive(sandbox->container))
        container_release(&sandbox->container);
    if (!sandbox->container) {
        MountPlan plan = {.host = sandbox->host, .volume_id = sandbox->volume->id, .root = sandbox->root};
        r = container_start(sandbox->runtime, &plan, &sandbox->container, err);
        if (r < 0)
            return error_add(err, r, "cannot start the sandbox");
        sandbox->starts++;
    }
    *ret_start = sandbox->starts;
    *ret_control_fd = fcntl(sandbox->container->control_fd, F_DUPFD_CLOEXEC, 3);
    return *ret_control_fd < 0 ? error_add(err, -errno, "cannot reach the sandbox") : 0;
}

void sandbox_stop(Sandbox *sandbox, unsigned start) {
    HOLD(&sandbox->mutex);
    if (sandbox->starts == start)
        container_release(&sandbox->container);
}
