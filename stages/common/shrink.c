#include "stages/common/shrink.h"

#include "base/buffer.h"
#include "base/quantity.h"
#include "stages/common/parallel.h"

typedef struct Subset {
    bool *keep;
    int result;
    Error err;
} Subset;

typedef struct Search {
    const Shrink *shrink;
    bool *keep;
    size_t kept, runs;
    Buffer failed; /* The flags of one set after another. */
    Subset *batch; /* Sets that wait to be tested together. */
    size_t waiting, width;
    bool limited;
} Search;

static void search_release(Search *search) {
    for (size_t i = 0; i < search->width; i++)
        free(search->batch[i].keep);
    free(search->batch);
    buffer_release(&search->failed);
}

static size_t flags_count(const bool *flags, size_t count) {
    size_t set = 0;
    for (size_t i = 0; i < count; i++)
        set += flags[i];
    return set;
}

static void subset_test(void *userdata, size_t index) {
    const Search *search = userdata;
    Subset *subset = &search->batch[index];

    subset->err = (Error){0};
    subset->result = search->shrink->passes(search->shrink->userdata, subset->keep, &subset->err);
}

/* Tests the waiting sets, and adopts the first that passes. Like the next two, it returns 1 if one did. */
static int batch_run(Search *search, Error *err) {
    size_t count = search->shrink->count, waiting = search->waiting;
    const Subset *first = NULL;

    parallel_run(waiting, search->width, subset_test, search);
    search->runs += waiting;
    search->waiting = 0;
    for (const Subset *subset = search->batch; subset < search->batch + waiting; subset++) {
        if (subset->result == 0)
            buffer_append(&search->failed, subset->keep, count);
        else if (!first)
            first = subset;
    }
    if (!first)
        return 0;
    if (first->result < 0)
        return error_set(err, first->result, "%s", first->err.message);
    memcpy(search->keep, first->keep, count);
    search->kept = flags_count(search->keep, count);
    return 1;
}

/* Queues the set that was written into the batch's next place. */
static int batch_offer(Search *search, Error *err) {
    const Shrink *shrink = search->shrink;
    const bool *keep = search->batch[search->waiting].keep;
    size_t size = flags_count(keep, shrink->count);

    if (size == 0 || size == search->kept)
        return 0;
    for (size_t at = 0; at < search->failed.size; at += shrink->count)
        if (memcmp(search->failed.data + at, keep, shrink->count) == 0)
            return 0;
    if ((shrink->run_limit > 0 && search->runs + search->waiting >= shrink->run_limit) ||
        (shrink->deadline_usec > 0 && monotonic_usec() >= shrink->deadline_usec)) {
        search->limited = true;
        return 0;
    }
    return ++search->waiting == search->width ? batch_run(search, err) : 0;
}

/* Cuts the kept items into parts, and tries each part alone, or else all but each part. */
static int parts_try(Search *search, size_t parts, bool alone, Error *err) {
    for (size_t part = 0; part < parts && !search->limited; part++) {
        bool *keep = search->batch[search->waiting].keep;
        for (size_t i = 0, rank = 0; i < search->shrink->count; i++)
            keep[i] = search->keep[i] && (rank++ * parts / search->kept == part) == alone;
        int r = batch_offer(search, err);
        if (r != 0)
            return r;
    }
    return batch_run(search, err);
}

static int hint_try(Search *search, Error *err) {
    for (size_t i = 0; i < search->shrink->count; i++)
        search->batch->keep[i] = search->keep[i] && search->shrink->hint[i];
    int r = batch_offer(search, err);
    return r != 0 ? r : batch_run(search, err);
}

/* Parts are tried alone only as halves: if neither half passes, the needed items lie in both, so no smaller part is
 * likely to. */
static int search_run(Search *search, Error *err) {
    int r = search->shrink->hint ? hint_try(search, err) : 0;

    for (size_t parts = 2; r >= 0 && search->kept > 1 && !search->limited;) {
        parts = parts < search->kept ? parts : search->kept;
        r = parts_try(search, parts, parts == 2, err);
        if (r == 0 && parts == search->kept)
            break;
        if (r == 0)
            parts *= 2;
        else if (parts > 2)
            parts--;
    }
    return r < 0 ? r : 0;
}

int shrink_run(const Shrink *shrink, bool *keep, Shrunk *ret_shrunk, Error *err) {
    SCOPED(search_release)
    Search search = {
        .shrink = shrink, .keep = keep, .kept = flags_count(keep, shrink->count), .width = shrink->width ?: 1};

    search.batch = xalloc(search.width * sizeof *search.batch);
    for (size_t i = 0; i < search.width; i++)
        search.batch[i].keep = xalloc(shrink->count + 1);
    int r = search_run(&search, err);
    if (ret_shrunk)
        *ret_shrunk = (Shrunk){search.kept, search.runs, r >= 0 && !search.limited};
    return r;
}
