/* One fixer's patch, and the verdict on it. */
#pragma once

#include "stages/common/usage.h"
#include "stages/verify/verify.h"

/* Follows the name of the whole candidate in that of a partial one. */
#define PARTIAL_SUFFIX ":partial"

/* Starts zeroed. */
typedef struct Candidate {
    char *name;
    bool whole;      /* No part of its patch may be tried alone. */
    Strings sources; /* The names in the configuration of the fixers that made it. */
    Strings chain;   /* The candidates that it is made of; empty unless it is a chain. */
    int64_t round;
    json_t *details; /* The fixer's own account, or NULL. */
    Verification verification;
    Patch patch;
    PatchSummary summary;
    unsigned flags;
    json_t *flag_reasons;  /* [{"flag", "file", "reason"}], or NULL. */
    Strings dropped;       /* Files that its fixer wrote, and that are not in the patch. */
    bool partial;          /* It is another candidate without some files, and is always flagged. */
    bool met_jobs;         /* The jobs besides the one that it mends have had their say. */
    bool lacked_room;      /* Its error is that there was no room for a sandbox. */
    ObjectId commit, tree; /* "" unless it was verified. */
    size_t agreement;      /* How many other fixers passed with the same patch. */
    size_t rank;           /* From 1; 0 unless it passed. */
    uint64_t started_usec; /* Since the race began. */
    uint64_t duration_usec;
    Usage usage;        /* Of its fork, and of the verifications that it was the first to ask for. */
    json_t *makers;     /* As in race/fixer_plan.h, or NULL. `auto` must list each. */
    const json_t *json; /* What candidate_read() read it from, or NULL. */
} Candidate;

/* Starts zeroed. */
typedef struct Candidates {
    Candidate *items;
    size_t count;
} Candidates;

#define FOR_EACH_CANDIDATE(name, candidates)                                                                           \
    for (Candidate * (name) = (candidates)->items; (name) && (name) < (candidates)->items + (candidates)->count;       \
         (name)++)

/* Replaces its patch with this one, which is left empty. */
void candidate_take_patch(Candidate *candidate, Patch *patch);

/* The checks or jobs that stay red with a patch that passed the others, as [{"name", "key"?: a job's, "step"?: from
 * where on}]; or NULL. They are "left" in its details, beside "lead": the key of a job that it mends, if the first to
 * fail is among them. */
const json_t *candidate_left(const Candidate *candidate);
/* Adds one, which it takes, and names them all in the candidate's reason unless that is a flag's. */
void candidate_leave(Candidate *candidate, json_t *red);

/* Without its flags' reasons and its makers. */
Candidate candidate_copy(const Candidate *candidate);

/* Sends {"event": "candidate", "fixer", "state", "reason"}. The state is "waiting", "fixing", "verifying" or a
 * verdict; with NULL, the candidate's own verdict, and then also its "flags". */
void candidate_report(const Candidate *candidate, const char *state);

/* As in a repair job's result. The caller owns *ret_value. */
int candidate_to_json(const Candidate *candidate, json_t **ret_value, Error *err);
/* The reverse, for what can be taken on the writer's word. So it has no patch, commit, summary, sources, chain or
 * makers: those are only in its 'json', which it borrows. An unknown verdict reads as VERDICT_ERROR. */
Candidate candidate_read(const json_t *value);

void candidate_release(Candidate *candidate);
void candidates_release(Candidates *candidates);

/* Sends the event "proved", with the candidate as above, so that whoever interrupts the job can keep its patch. */
void candidate_report_proved(const Candidate *candidate);
