/* The judging of one candidate, shared by the judge and its steps. */
#pragma once

#include "stages/guard/flags/flags.h"
#include "stages/guard/judge.h"

typedef struct PatchReview {
    const Judge *judge;
    Candidate *candidate;
    const Trial *trial; /* Of the candidate's patch as it stands. */
    Reach reach;
    Strings leftovers; /* Sorted: output of the failing check that the patch adds and the passing one leaves alone. */
    Strings new_tests; /* Added files whose tests pass, and that the patch passed without. */
    Strings outputs;   /* Files that the check makes too, and that may yet be meant as part of the fix. */
    Patch formatted;   /* What the check's formatters make of the commit. */
} PatchReview;

void patch_review_release(PatchReview *review);

/* The trial is NULL if the patch is empty, or if the guard refuses it, which 'ret_refusal' then explains. */
int patch_review_try(const PatchReview *review, const Patch *patch, const Trial **ret_trial, char **ret_refusal,
                     Error *err);
/* Makes it the candidate's, and empties it. */
void patch_review_adopt(PatchReview *review, Patch *patch, const Trial *trial);

/* The flags of one file's change, beyond what a formatter would do. */
void patch_review_file(const PatchReview *review, const PatchFile *file, FlagSet *raised);
unsigned patch_review_flags(const PatchReview *review, const PatchFile *file);

/* Fills 'formatted', in a fork of its own if any file is flagged and the check calls a formatter. */
int patch_review_reformat(PatchReview *review, Error *err);
/* A fixer that ran the build after its fix leaves more than the failing check does. Its edits are tried alone, or else
 * with its new text files; the new files that the passing check then makes go from the patch to the litter. */
int patch_review_set_output_aside(const PatchReview *review, Proposal *proposal, Error *err);
/* Adds to the candidate all of the litter if it passes only with that, or else the files that look committed. */
int patch_review_restore_output(PatchReview *review, const Patch *litter, Error *err);
/* Fills 'new_tests', at the cost of one run if the patch adds test files. */
int patch_review_clear_new_tests(PatchReview *review, Error *err);
/* Fills the empty 'out' as Judge.out_partial says, at the cost of one run if there are such files. */
int patch_review_find_partial(const PatchReview *review, Patch *out, Error *err);
/* Where the failing run never got to all its tests, compares the patch's with those of the last green commit. That
 * costs one run for all candidates together. */
int patch_review_recall_tests(const PatchReview *review, FlagSet *raised, Error *err);
