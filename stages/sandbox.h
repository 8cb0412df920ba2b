/* The race: each fixer works in a fork of its own, and its patch is judged as soon as it is done. */
#pragma once

#include "stages/candidate.h"
#include "stages/reproduce.h"

/* Starts zeroed. In the order of the project's fixers. */
typedef struct Candidates {
    Candidate *items;
    size_t count;
} Candidates;

/* Runs the fixers round by round, at most eight at once, until a round has an unflagged pass; later ones are cancelled.
 * Whatever goes wrong for a fixer is its verdict. 'rejected' lists digests to refuse, and may be NULL. */
void race_run(const Workspace *workspace, const Failure *failure, const json_t *rejected, Candidates *ret_candidates);
void candidates_release(Candidates *candidates);
