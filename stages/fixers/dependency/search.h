/* Looks for versions under which the checks pass. Each try is a verification: `setup` afresh, then every check.
 *
 * Packages travel as arrays of offer.h's wishes. Calls that try something return 1 if it passed. */
#pragma once

#include "stages/fixers/dependency/offer.h"

typedef struct Search {
    Attempt *attempt;
    int64_t tries_left;
    Fork registry;    /* Where registries are asked; opened when first needed. */
    json_t *releases; /* Their answers. */
    Offer offer;      /* The last that passed. */
    json_t *granted;  /* Its wishes; NULL until one passes. */
} Search;

void search_release(Search *search);

/* Tries the wishes together, and if they pass, narrows them down to those that matter. */
int search_narrow(Search *search, const json_t *wishes, Error *err);
/* Returns 1 if the offer pins only releases that were installed before, that nobody chose against and that their
 * registries still stand by. The judge decides the flags: this only says whether to look further. */
int search_is_settled(Search *search, Error *err);
/* Tries the newest release of each package that is not withdrawn, all together; with 'compatible', the newest of its
 * major version. */
int search_update(Search *search, const json_t *packages, bool compatible, Error *err);
/* Tries each package together with the others, 'steps' releases before the installed one. */
int search_step_back(Search *search, const json_t *packages, size_t steps, Error *err);
