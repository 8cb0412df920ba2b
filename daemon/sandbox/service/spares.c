#include "sandbox/service/spares.h"

#include "base/log.h"
#include "base/quantity.h"
#include "sandbox/service/policy.h"

/* A started sandbox may miss updates to the host's system directories. */
#define AGE_LIMIT_USEC (5 * USEC_PER_MINUTE)
/* A snapshot stalls the pool's writers, so the taker's first command gets a head start on the replacement. */
#define HEAD_START_USEC (25 * USEC_PER_MSEC)
#define EXPECTATION_USEC (2 * USEC_PER_MINUTE)
#define BUSY_RETRY_USEC (250 * USEC_PER_MSEC)
#define FAILURE_RETRY_USEC (10 * USEC_PER_SEC)

static bool spare_is_fresh(const Sandbox *parent, const Sandbox *spare) {
    return spare->frozen == parent->frozen && realtime_usec() - spare->created_usec < AGE_LIMIT_USEC &&
           container_is_alive(spare->container);
}

static Sandbox *spare_remove(Sandbox *parent, size_t index) {
    Sandbox *spare = parent->spares[index];
    parent->spares[index] = parent->spares[--parent->spare_count];
    return spare;
}

Sandbox *spares_take(Sandbox *parent, const json_t *policy) {
    for (size_t i = 0; i < parent->spare_count && policy_starts_alike(parent->policy, policy); i++) {
        if (!spare_is_fresh(parent, parent->spares[i]))
            continue;
        if (parent->spare_count == parent->spares_wanted)
            parent->spares_due_usec = monotonic_usec() + HEAD_START_USEC;
        return spare_remove(parent, i);
    }
    return NULL;
}

void spares_expect(Sandbox *parent) {
    if (parent->spares_wanted > 0 && !parent->spares_until_usec)
        return;
    parent->spares_wanted = 1;
    parent->spares_until_usec = monotonic_usec() + EXPECTATION_USEC;
}

static Sandbox *unwanted_take(Sandbox *parent) {
    HOLD(&parent->mutex);
    if (parent->spares_until_usec && monotonic_usec() >= parent->spares_until_usec)
        parent->spares_wanted = 0;
    for (size_t i = 0; i < parent->spare_count; i++)
        if (parent->spare_count > parent->spares_wanted || !spare_is_fresh(parent, parent->spares[i]))
            return spare_remove(parent, i);
    return NULL;
}

void spares_prune(Sandbox *parent) {
    for (Sandbox *spare; (spare = unwanted_take(parent));)
        sandbox_unref(spare);
}

/* Gives the copy to make a spare from, or else when to ask again. */
static int base_get(Sandbox *parent, Volume **ret_frozen, uint64_t *ret_next_usec, Error *err) {
    HOLD(&parent->mutex);
    uint64_t now = monotonic_usec();

    if (sandbox_settle(parent, IGNORE_ERROR("it was removed")) < 0 || parent->spare_count >= parent->spares_wanted)
        *ret_next_usec = now + AGE_LIMIT_USEC / 10;
    else if (now < parent->spares_due_usec)
        *ret_next_usec = parent->spares_due_usec;
    else if (!sandbox_is_still(parent))
        *ret_next_usec = now + BUSY_RETRY_USEC;
    else
        return sandbox_freeze(parent, ret_frozen, err);
    return 0;
}

uint64_t spares_tend(Sandbox *parent) {
    SCOPED(sandbox_release) Sandbox *spare = sandbox_new_like(parent);
    uint64_t next_usec = 0;
    Error err = {0};

    spares_prune(parent);
    int r = base_get(parent, &spare->frozen, &next_usec, &err);
    if (r >= 0 && !spare->frozen)
        return next_usec;
    if (r >= 0 && (r = sandbox_thaw(spare, spare->frozen, &spare->volume, &err)) >= 0)
        r = sandbox_launch(spare, &err);

    HOLD(&parent->mutex);
    if (r < 0) {
        log_warning("cannot make a spare of '%s': %s", parent->name.text, err.message);
        return parent->spares_due_usec = monotonic_usec() + FAILURE_RETRY_USEC;
    }
    if (!parent->closed && parent->spare_count < parent->spares_wanted)
        parent->spares[parent->spare_count++] = MOVE(spare);
    return 0;
}
