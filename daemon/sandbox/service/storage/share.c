#include "sandbox/service/storage/share.h"

#include "sandbox/service/storage/footprint.h"
#include "sandbox/service/storage/volume.h"

/* A volume may hold this many times what it leaves free. A `disk` that someone chose is cut short only at the end. */
#define USUAL_FACTOR 2
#define CHOSEN_FACTOR 16
/* A writer of less is not what filled the pool. */
#define LEAST_SHARE (64 * MIB)
/* When others take the room, a volume that was within its share may still write this part of what is left. */
#define GRACE_DIVISOR 8
#define NEAR_DIVISOR 12
/* Smaller changes are not worth telling the kernel, or ending a command that only tidies up. */
#define SLACK (2 * MIB)
#define NOTED_STEP (32 * MIB)
/* Measuring takes at most one part in this many of the time. */
#define MEASURE_DUTY 4

static uint64_t limit_for(const Share *share, uint64_t bytes, uint64_t room, uint64_t disk) {
    uint64_t factor = disk > 0 ? CHOSEN_FACTOR : USUAL_FACTOR;
    uint64_t fair = (bytes - share->base_bytes + room) / (factor + 1) * factor;
    uint64_t limit = share->base_bytes + (fair > LEAST_SHARE ? fair : LEAST_SHARE);
    uint64_t grace = bytes + room / GRACE_DIVISOR < share->limit ? bytes + room / GRACE_DIVISOR : share->limit;

    limit = grace > limit ? grace : limit;
    return disk > 0 && disk < limit ? disk : limit;
}

static uint64_t distance(uint64_t a, uint64_t b) {
    return a > b ? a - b : b - a;
}

static int quota_follow(Volume *volume, uint64_t disk, Error *err) {
    Share *share = &volume->share;
    QuotaUsage usage = volume_usage(volume);
    uint64_t room = pool_room(volume->pool);

    if (!share->begun || usage.bytes < share->base_bytes)
        share->base_bytes = share->noted_bytes = usage.bytes;
    if (distance(usage.bytes, share->noted_bytes) >= NOTED_STEP) {
        share->noted_bytes = usage.bytes;
        pool_note_use(volume->pool);
    }
    share->bytes = usage.bytes;
    share->limit = limit_for(share, usage.bytes, room, disk);

    uint64_t change = distance(share->limit, share->kernel_limit);
    if (!share->begun || (change > 0 && share->limit == disk) ||
        change > SLACK + distance(share->limit, usage.bytes) / GRACE_DIVISOR) {
        int r = volume_limit(volume, share->limit, err);
        if (r < 0)
            return r;
        share->kernel_limit = share->limit;
    }

    /* A large allocation is refused whole, well short of the limit. */
    uint64_t taken = usage.bytes - share->base_bytes, near = (taken < room ? taken : room) / NEAR_DIVISOR;
    return usage.full || (usage.limit > 0 && usage.bytes + near >= usage.limit) ? SHARE_REFUSING : SHARE_WITHIN;
}

static ShareState footprint_follow(Volume *volume, uint64_t disk, pid_t init) {
    Share *share = &volume->share;
    uint64_t room = pool_room(volume->pool), began = monotonic_usec();

    if (!share->begun) {
        share->since_usec = realtime_usec();
        share->limit = limit_for(share, 0, room, disk);
    }
    share->gone_bytes += share->room > room ? share->room - room : 0;
    share->room = room;

    /* What its writers added before they died must not be held against the next command, which may be an `rm`. */
    if (share->just_ended) {
        share->just_ended = false;
        share->ended_bytes = share->bytes =
            footprint_measure(volume->pool->volumes_fd, volume->id, share->since_usec, init);
        return SHARE_WITHIN;
    }

    /* Had it taken all that went, would it be past its limit? */
    uint64_t most = share->bytes + share->gone_bytes;
    if (share->gone_bytes < SLACK || most < limit_for(share, share->bytes, room, disk) || began < share->measure_usec)
        return SHARE_WITHIN;

    uint64_t before = share->bytes;
    share->bytes = footprint_measure(volume->pool->volumes_fd, volume->id, share->since_usec, init);
    share->gone_bytes = 0;
    share->measure_usec = began + (monotonic_usec() - began) * MEASURE_DUTY;
    share->limit = limit_for(share, share->bytes, room, disk);
    share->ended_bytes = share->bytes < share->ended_bytes ? share->bytes : share->ended_bytes;
    if (share->bytes < share->limit || share->bytes <= before || share->bytes < share->ended_bytes + SLACK)
        return SHARE_WITHIN;
    share->just_ended = true;
    return SHARE_EXCEEDED;
}

int share_look(Volume *volume, uint64_t disk, pid_t init, Error *err) {
    HOLD(&volume->share.mutex);
    int r =
        volume->pool->quotas.unenforced ? (int) footprint_follow(volume, disk, init) : quota_follow(volume, disk, err);
    volume->share.begun |= r >= 0;
    return r;
}
