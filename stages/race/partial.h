/* Several checks or jobs may be red at once. A patch that mends some of them and makes none worse is a partial fix, and
 * its candidate's "left" names the others. */
#pragma once

#include "stages/race/race.h"
#include "stages/verify/jobs.h"

/* Starts zeroed, but for the first two members, which are borrowed. */
typedef struct PartialSearch {
    const RaceSpec *race; /* That for the first failure. */
    JobSet *jobs;         /* NULL unless they are the checks. */
    bool done;
    Candidate best;  /* It has no name unless it mends something. It is unflagged. */
    Candidates paid; /* The runs of models for other jobs, which cost money whether or not they helped. */
} PartialSearch;

/* For a race without an unflagged pass: has the free fixers try each red check or job by itself, one on top of the
 * other. It searches once, and suits RaceSpec's 'start_find'. */
int partial_find(void *search, const Candidate **ret_start, Error *err);
/* For a winner that leaves other jobs red: races for each of those on top of it. */
int partial_extend(PartialSearch *search, const Candidate *winner, Error *err);
/* Moves what was found among the candidates, in place of any of the same name. Returns whether there
 * was a patch. */
bool partial_deliver(PartialSearch *search, Candidates *candidates);
void partial_search_release(PartialSearch *search);

/* The project without the checks that 'left' names. For one of a job, without the steps that it names. The caller owns
 * it. */
Project *project_without_checks(const Project *project, const json_t *left);
