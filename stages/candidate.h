/* One fixer's entry in the race. */
#pragma once

#include "stages/usage.h"
#include "stages/verify.h"

/* Starts zeroed. */
typedef struct Candidate {
    const json_t *fixer; /* Its configuration, borrowed. */
    Verification verification;
    Patch patch;
    PatchSummary summary;
    unsigned flags;
    Strings dropped;       /* Doubtful files that the patch passed without. */
    ObjectId commit, tree; /* "" unless it was verified. */
    size_t agreement;      /* How many other fixers passed with the same patch. */
    size_t rank;           /* From 1; 0 unless it passed. */
    uint64_t duration_usec;
    Usage usage; /* Of its fork, and of the verifications that it was the first to ask for. */
} Candidate;

const char *candidate_name(const Candidate *candidate);

/* Sends {"event": "candidate", "fixer", "state", "reason"}. The state is "waiting", "fixing", "verifying" or a
 * verdict; with NULL, the candidate's own verdict, and then also its "flags". */
void candidate_report(const Candidate *candidate, const char *state);

/* As in a repair job's result. The caller owns *ret_value. */
int candidate_to_json(const Candidate *candidate, json_t **ret_value, Error *err);
void candidate_release(Candidate *candidate);
