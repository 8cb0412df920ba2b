/* The judging of one candidate, shared by the judge and its steps. */
#pragma once

#include "stages/doubts/doubts.h"
#include "stages/judge.h"

typedef struct Hearing {
    const Judge *judge;
    Candidate *candidate;
    const Trial *trial; /* Of the candidate's patch as it stands. */
    Reach reach;
    Strings leftovers; /* Sorted: output of the failing check that the patch adds and the passing one leaves alone. */
    Strings new_tests; /* Added files whose tests pass, and that the patch passed without. */
    Strings outputs;   /* Files that the check makes too, and that may yet be meant as part of the fix. */
    Patch formatted;   /* What the formatter presets make of the doubtful files. */
} Hearing;

void hearing_release(Hearing *hearing);

/* The trial is NULL if the patch is empty, or if the guard refuses it, which 'ret_refusal' then explains. */
int hearing_try(const Hearing *hearing, const Patch *patch, const Trial **ret_trial, char **ret_refusal, Error *err);
/* Makes it the candidate's, and empties it. */
void hearing_adopt(Hearing *hearing, Patch *patch, const Trial *trial);

/* The doubts about one file's change, beyond what a formatter would do. */
void hearing_doubts(const Hearing *hearing, const PatchFile *file, Doubts *doubts);
unsigned hearing_flags(const Hearing *hearing, const PatchFile *file);
bool trial_loses_tests(const Trial *trial, const TestResults *before);

/* Fills 'formatted', in a fork of its own if any doubtful file has a formatter. */
int hearing_reformat(Hearing *hearing, Error *err);
/* A fixer that ran the build after its fix leaves more than the failing check does. Its edits are tried alone, or else
 * with its new text files; the new files that the passing check then makes go from the patch to the litter. */
int hearing_set_output_aside(const Hearing *hearing, Proposal *proposal, Error *err);
/* Adds to the candidate all of the litter if it passes only with that, or else the files that look committed. */
int hearing_restore_output(Hearing *hearing, const Patch *litter, Error *err);
/* Fills 'new_tests', at the cost of one run if the patch adds test files. */
int hearing_clear_new_tests(Hearing *hearing, Error *err);
/* Fills the empty 'out' as Judge.out_partial says, at the cost of one run if there are such files. */
int hearing_find_partial(const Hearing *hearing, Patch *out, Error *err);
/* Where the failing run never got to all its tests, compares the patch's with those of the last green commit. That
 * costs one run for all candidates together. */
int hearing_recall_tests(const Hearing *hearing, Doubts *doubts, Error *err);
