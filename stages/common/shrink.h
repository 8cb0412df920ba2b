/* Finds a small subset of some items that still passes a test, by delta debugging. */
#pragma once

#include "base/error.h"

typedef struct Shrink {
    size_t count;
    /* Returns 1 if the items whose flag is set pass, 0 if not, or an error, which ends the search. With a 'width' above
     * 1 it is called from several threads at once. It never gets the empty set, or one set twice. */
    int (*passes)(void *userdata, const bool *keep, Error *err);
    void *userdata;
    const bool *hint;       /* A subset to try first; may be NULL. */
    size_t width;           /* Tests at once; 0 is 1. The result depends on it only if a limit is reached. */
    size_t run_limit;       /* 0 for none. */
    uint64_t deadline_usec; /* No test starts after this monotonic_usec(); 0 for none. */
} Shrink;

typedef struct Shrunk {
    size_t kept, runs;
    bool minimal; /* No limit was reached, so no one of several kept items can go. */
} Shrunk;

/* 'keep' has 'count' flags. It comes in as a set that is taken to pass, and goes out, also after an error, as that set
 * or a smaller one that did pass. 'ret_shrunk' may be NULL. */
int shrink_run(const Shrink *shrink, bool *keep, Shrunk *ret_shrunk, Error *err);
