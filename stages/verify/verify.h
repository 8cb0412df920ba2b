/* The one judge of a patch, for the race, for stale candidates and for the dev check. */
#pragma once

#include "git/patch.h"
#include "stages/prepare/placement.h"
#include "stages/prepare/prepare.h"
#include "stages/results/results.h"

typedef enum Verdict {
    VERDICT_PASSED,
    VERDICT_FAILED,
    VERDICT_REFUSED,
    VERDICT_EMPTY,
    VERDICT_TIMEOUT,
    VERDICT_OOM,
    VERDICT_DISK_FULL,
    VERDICT_ERROR,
    VERDICT_CANCELLED,
    VERDICT_PIDS,
    VERDICT_OUTPUT,
    VERDICT_EXPIRED,
} Verdict;

/* As the JSON output spells it. */
const char *verdict_name(Verdict verdict);
/* VERDICT_ERROR for an unknown one. */
Verdict verdict_from_name(const char *name);

typedef struct Verification {
    Verdict verdict;
    char reason[512]; /* "" when passed. */
} Verification;

/* Forks the workspace, moves the fork to 'commit' (any commit: its own, that plus a patch, an ancestor),
 * runs `setup` again if its inputs changed, then every check; all that again for `repeat`. Output is reported under
 * 'part'. A failed check is a result; a failed sandbox is an error. Safe from several threads at once. */
int verify_commit(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Error *err);

/* Starts zeroed. What a verification saw, for those who want more than its verdict. */
typedef struct Evidence {
    SandboxResult result; /* Of the last command that ran. */
    Buffer log;           /* Its output. */
    /* Sorted: the files that `setup` and the checks wrote, ignored ones aside. Files that the patch only edits may be
     * listed too; one that it adds, only if it was written again. */
    Strings written;
    TestResults tests;     /* Of all the checks that ran: from their `reports`, or else from their output. */
    Strings known;         /* Sorted: the failed ones among them that are known failures. */
    char check[65];        /* The name of the check that failed, or "". */
    GitUse git;            /* By the checks of a patch to a checkout. */
    char *until_committed; /* Why they fail there before the patch is committed, or NULL. */
} Evidence;

void evidence_release(Evidence *evidence);

/* verify_commit(), also filling 'ret_evidence' unless it is NULL. Release that also after a failure. */
int verify_observe(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                   Evidence *ret_evidence, Error *err);

/* verify_observe() with the commit placed in one way only. */
int verify_placed(const Workspace *workspace, const ObjectId *commit, Placement placement, const char *part,
                  Verification *ret_verification, Evidence *ret_evidence, Error *err);

/* Runs each check once, going on after one that fails, and notes in the object 'survey' which tests failed. */
int verify_survey(const Workspace *workspace, const ObjectId *commit, const char *part, json_t *survey, Error *err);

/* The verdict on a command that did not pass. */
Verdict verdict_of_end(SandboxEnd end);
PRINTF_LIKE(3, 4) void verification_set(Verification *verification, Verdict verdict, const char *format, ...);
