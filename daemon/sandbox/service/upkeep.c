#include "sandbox/service/upkeep.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/log.h"
#include "base/quantity.h"
#include "sandbox/service/bound.h"
#include "sandbox/service/live/live.h"
#include "sandbox/service/policy.h"
#include "sandbox/service/spares.h"

/* Expiry follows the real-time clock, which can jump. */
#define SLEEP_LIMIT_USEC (30 * USEC_PER_SEC)
#define LINGER_WATCH_USEC (250 * USEC_PER_MSEC)

struct Upkeep {
    Registry *registry;
    pthread_t thread;
    int wake_fd;
    atomic_bool stopping;
};

static bool needs_upkeep(const Sandbox *sandbox, const void *unused) {
    (void) unused;
    return sandbox->spares_wanted > 0 || sandbox->lingers || sandbox_expiry(sandbox) != UINT64_MAX;
}

static int space_check(Sandbox *sandbox, Error *err) {
    int r = share_look(sandbox->volume, policy_number(sandbox->policy, POLICY_DISK), sandbox->container->pid, err);
    if (r == SHARE_EXCEEDED)
        return error_set(err, -EDQUOT, "it has reached its disk limit");
    return r < 0 ? r : pool_watch(sandbox->pool, &sandbox->pool_mark, err);
}

/* Does for processes in the background what is done for a running command. */
static void linger_watch(Registry *registry, Sandbox *sandbox) {
    Error err = {0};
    (void) sandbox_keep_room(sandbox, IGNORE_ERROR("space_check() meets it"));
    (void) bound_tend(sandbox, false, IGNORE_ERROR("it ends the processes itself"));

    HOLD(&sandbox->mutex);
    if (sandbox_is_still(sandbox)) {
        if (sandbox->profile)
            sandbox_charge(sandbox, true);
        sandbox->lingers = false;
        sandbox->pool_mark = 0;
        sandbox->idle = (Idle){0};
    } else if (sandbox->writers == 0 && space_check(sandbox, &err) < 0) {
        log_warning("ending the processes of '%s': %s", sandbox->name.text, err.message);
        container_release(&sandbox->container);
    } else
        hibernation_tend(registry, sandbox);
}

/* Returns how long it can be left alone. */
static uint64_t sandbox_tend(Registry *registry, Sandbox *sandbox) {
    uint64_t expiry = sandbox_expiry(sandbox), now = realtime_usec();
    Error err = {0};

    if (now >= expiry && registry_remove(registry, sandbox, &err) < 0)
        log_warning("cannot remove an expired sandbox: %s", err.message);
    if (now >= expiry)
        return SLEEP_LIMIT_USEC;

    if (sandbox->lingers)
        linger_watch(registry, sandbox);
    uint64_t most = sandbox->lingers && expiry - now > LINGER_WATCH_USEC ? LINGER_WATCH_USEC : expiry - now;
    uint64_t next = sandbox->spares_wanted > 0 ? spares_tend(sandbox) : UINT64_MAX;
    now = monotonic_usec();
    return next <= now ? 0 : next - now < most ? next - now : most;
}

/* Returns the timeout for poll(). */
static int upkeep_round(Upkeep *upkeep) {
    SCOPED(sandboxes_release) Sandboxes due = registry_select(upkeep->registry, needs_upkeep, NULL);
    uint64_t wait_usec = SLEEP_LIMIT_USEC;

    for (size_t i = 0; i < due.count && !upkeep->stopping; i++) {
        uint64_t usec = sandbox_tend(upkeep->registry, due.items[i]);
        wait_usec = usec < wait_usec ? usec : wait_usec;
    }
    return due.count == 0 ? -1 : (int) ((wait_usec + USEC_PER_MSEC - 1) / USEC_PER_MSEC);
}

static void *upkeep_run(void *userdata) {
    Upkeep *upkeep = userdata;
    while (!upkeep->stopping)
        if (poll(&(struct pollfd){upkeep->wake_fd, POLLIN, 0}, 1, upkeep_round(upkeep)) > 0)
            (void) eventfd_read(upkeep->wake_fd, &(eventfd_t){0});
    return NULL;
}

int upkeep_start(Registry *registry, Upkeep **ret_upkeep, Error *err) {
    SCOPED(memory_release) Upkeep *upkeep = xalloc(sizeof *upkeep);
    *upkeep = (Upkeep){.registry = registry, .wake_fd = eventfd(0, EFD_CLOEXEC)};

    int r = upkeep->wake_fd < 0 ? -errno : -pthread_create(&upkeep->thread, NULL, upkeep_run, upkeep);
    if (r < 0) {
        fd_release(&upkeep->wake_fd);
        return error_add(err, r, "cannot start a thread");
    }
    *ret_upkeep = MOVE(upkeep);
    return 0;
}

void upkeep_wake(Upkeep *upkeep) {
    (void) eventfd_write(upkeep->wake_fd, 1);
}

void upkeep_stop(Upkeep *upkeep) {
    if (!upkeep)
        return;
    upkeep->stopping = true;
    upkeep_wake(upkeep);
    pthread_join(upkeep->thread, NULL);
    fd_release(&upkeep->wake_fd);
    free(upkeep);
}
