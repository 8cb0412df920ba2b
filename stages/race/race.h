/* The race: each fixer works in a fork of its own, and its patch is judged as soon as it is done. */
#pragma once

#include "stages/culprit/culprit.h"
#include "stages/guard/candidate.h"

/* Who takes part. Either way `revert` and `merge` do only with a search for the culprit. */
typedef enum RaceField { FIELD_ALL, FIELD_FREE } RaceField;

/* Everything is borrowed. */
typedef struct RaceSpec {
    FailingState failing;
    CulpritSearch *culprit_search;
    const RepairHistory *history;
    const json_t *rejected; /* Digests to refuse. May be NULL. */
    RaceField field;
    /* An unflagged patch that the fixers go on from, or NULL. Their candidates then hold it too. */
    const Candidate *start;
    /* Or else it is asked for one before the paid fixers run, for them alone. May be NULL. */
    int (*start_find)(void *userdata, const Candidate **ret_start, Error *err);
    void *userdata;
} RaceSpec;

/* Runs the fixers round by round, at most eight at once, until there is an unflagged pass; later rounds are cancelled.
 * After a round without one, free fixers run on top of the patches that changed the failure. Whatever goes wrong
 * for a fixer is its verdict. The candidates are in the order of the project's fixers, and then the chains. */
int race_run(const RaceSpec *spec, Candidates *ret_candidates, Error *err);
