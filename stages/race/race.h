/* The race: each fixer works in a fork of its own, and its patch is judged as soon as it is done. */
#pragma once

#include "stages/culprit/culprit.h"
#include "stages/guard/candidate.h"

/* Everything is borrowed. */
typedef struct RaceSpec {
    FailingState failing;
    CulpritSearch *culprit_search;
    const RepairHistory *history;
    const json_t *rejected; /* Digests to refuse. May be NULL. */
} RaceSpec;

/* Runs the fixers round by round, at most eight at once, until there is an unflagged pass; later rounds are cancelled.
 * After a round without one, free fixers run on top of the patches that changed the failure. Whatever goes wrong
 * for a fixer is its verdict. The candidates are in the order of the project's fixers, and then the chains. */
int race_run(const RaceSpec *spec, Candidates *ret_candidates, Error *err);
