#include "sandbox/service/storage/reclaim.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "base/log.h"

#define QUIET_MSEC 500
/* For files that were deleted inside a sandbox, which btrfs frees at its own next commit. */
#define PERIOD_MSEC 15000
#define WATCH_MSEC 5
#define FINISH_USEC (10 * USEC_PER_SEC)
#define LEAST_GAIN (128 * MIB)

struct Reclaimer {
    Pool *pool;
    pthread_t thread;
    atomic_bool stopping;
    uint64_t deadline_usec;
    unsigned uses; /* The pool's, when this round began. */
};

typedef struct Shrink {
    Pool *pool;
    uint64_t size;
    Error err;
    atomic_bool ended;
} Shrink;

static bool must_yield(const Reclaimer *reclaimer) {
    return reclaimer->stopping || reclaimer->pool->uses != reclaimer->uses ||
           monotonic_usec() >= reclaimer->deadline_usec;
}

static void *shrink_run(void *userdata) {
    Shrink *shrink = userdata;
    (void) image_shrink(&shrink->pool->image, shrink->pool->volumes_fd, shrink->size, &shrink->err);
    shrink->ended = true;
    return NULL;
}

/* The call that shrinks blocks, and only another call breaks it off. */
static int shrink_watch(const Reclaimer *reclaimer, uint64_t size, Error *err) {
    Shrink shrink = {.pool = reclaimer->pool, .size = size};
    pthread_t thread;

    int r = -pthread_create(&thread, NULL, shrink_run, &shrink);
    if (r < 0)
        return error_add(err, r, "cannot start a thread");
    for (; !shrink.ended; (void) poll(NULL, 0, WATCH_MSEC))
        if (must_yield(reclaimer))
            image_shrink_cancel(reclaimer->pool->volumes_fd);
    pthread_join(thread, NULL);
    *err = shrink.err;
    return err->code;
}

/* Returns false if it was broken off or put off. */
static bool reclaim(const Reclaimer *reclaimer) {
    Pool *pool = reclaimer->pool;
    Error err = {0};

    while (pool->has_garbage && image_spare(&pool->image) > 0 && !must_yield(reclaimer))
        if (pool_collect_some(pool))
            (void) poll(NULL, 0, WATCH_MSEC * 10);

    HOLD(&pool->growing);
    uint64_t size = image_size(&pool->image), spare = image_spare(&pool->image), gain = pool_surplus(pool);
    gain = gain >= spare ? spare : gain >= LEAST_GAIN ? gain : 0;
    if (gain == 0 || must_yield(reclaimer))
        return !must_yield(reclaimer);
    if (pool_is_being_filled(pool))
        return false;

    /* What lies past the new end may find no place before it, though the sum would fit. */
    pool->room_before_shrink = pool_room(pool);
    pool->uses_before_shrink = reclaimer->uses;
    pool->shrinking = true;
    int r;
    while ((r = shrink_watch(reclaimer, size - gain, &err)) == -ENOSPC && gain >= 2 * LEAST_GAIN)
        gain /= 2;
    pool->shrinking = false;
    if (r < 0 && r != -ECANCELED && r != -ENOSPC)
        log_warning("%s", err.message);
    return r != -ECANCELED;
}

static void *reclaimer_run(void *userdata) {
    Reclaimer *reclaimer = userdata;
    Pool *pool = reclaimer->pool;

    for (bool due = true; !reclaimer->stopping;) {
        int wait_msec = image_spare(&pool->image) == 0 ? -1 : due ? QUIET_MSEC : PERIOD_MSEC;
        reclaimer->uses = pool->uses;
        if (poll(&(struct pollfd){pool->reclaim_fd, POLLIN, 0}, 1, wait_msec) > 0) {
            (void) eventfd_read(pool->reclaim_fd, &(eventfd_t){0});
            due |= pool->has_garbage;
            if (atomic_exchange(&pool->wants_growth, false)) {
                (void) pool_reserve(pool, 0, IGNORE_ERROR("whoever runs short reports it"));
                due = pool->has_garbage;
            }
        } else
            due = must_yield(reclaimer) || !reclaim(reclaimer);
    }
    return NULL;
}

int reclaimer_start(Pool *pool, Reclaimer **ret_reclaimer, Error *err) {
    if (pool->image.file_fd < 0)
        return 0;

    SCOPED(memory_release) Reclaimer *reclaimer = xalloc(sizeof *reclaimer);
    *reclaimer = (Reclaimer){.pool = pool, .deadline_usec = UINT64_MAX};
    pool->reclaim_fd = eventfd(0, EFD_CLOEXEC);
    int r = pool->reclaim_fd < 0 ? -errno : -pthread_create(&reclaimer->thread, NULL, reclaimer_run, reclaimer);
    if (r < 0)
        return error_add(err, r, "cannot start a thread");
    *ret_reclaimer = MOVE(reclaimer);
    return 0;
}

void reclaimer_stop(Reclaimer *reclaimer, bool finish) {
    if (!reclaimer)
        return;
    Pool *pool = reclaimer->pool;
    reclaimer->stopping = true;
    (void) eventfd_write(pool->reclaim_fd, 1);
    pthread_join(reclaimer->thread, NULL);
    free(reclaimer);
    if (finish)
        (void) reclaim(&(Reclaimer){.pool = pool, .deadline_usec = monotonic_usec() + FINISH_USEC, .uses = pool->uses});
}
