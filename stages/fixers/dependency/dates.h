/* With no green run on record, the registries as they were on earlier dates stand in for one. */
#pragma once

#include "stages/fixers/fixer.h"

/* Starts zeroed, but for the first two members, which are borrowed. Versions are as in stages/prepare/versions.h. */
typedef struct DateSearch {
    const Attempt *attempt;
    const json_t *installed;
    bool answered; /* Some date installed other versions, so the registries give dates. */
    uint64_t good_usec, bad_usec;
    json_t *good; /* What was installed on the last date known to pass, or NULL. */
    json_t *bad;  /* The same for the first date after it that is known to fail. */
} DateSearch;

/* Tries the dates of the commit and of its parent, and a month before. */
int dates_find_good(DateSearch *search, Error *err);
/* Moves the two dates together, until few packages differ between them. */
int dates_bisect(DateSearch *search, Error *err);
void date_search_release(DateSearch *search);
