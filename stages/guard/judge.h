/* From a fixer's proposal to a verdict: set the build's output aside, guard, verify, and flag. No edit is left out
 * because the check passes without it. The candidate ends with exactly the patch that its verdict is about. */
#pragma once

#include "stages/common/repair_history.h"
#include "stages/guard/candidate.h"
#include "stages/guard/guard.h"
#include "stages/guard/proposal.h"
#include "stages/verify/reproduce.h"
#include "stages/verify/trial.h"

/* Everything is borrowed. */
typedef struct Judge {
    Guard guard;
    Trials *trials;
    const Workspace *workspace; /* That of the trials. */
    const Failure *failure;     /* In that workspace. */
    const json_t *rejected;     /* Digests that a person has turned down. */
    const RepairHistory *history;
    unsigned flags;           /* Those that the patch has by its nature. */
    const json_t *reasons;    /* For any of those, as in a FlagSet. May be NULL. */
    bool only_formats;        /* All of the change is an installed formatter's or linter's safe fix. */
    const Strings *formatted; /* Sorted: the files of which that holds. May be NULL. */
    bool keeps_output;        /* Its author chose the files, so none is taken for the build's. */
    /* May be NULL. Gets the patch without its flagged test and check files, if that passes too. */
    Patch *out_partial;
} Judge;

/* May empty the proposal. A failed sandbox is an error. */
int judge_proposal(const Judge *judge, Proposal *proposal, Candidate *candidate, Error *err);
