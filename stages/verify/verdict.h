/* What a run of the checks comes to, and what it saw. */
#pragma once

#include "stages/prepare/placement.h"
#include "stages/results/digest.h"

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

/* The verdict on a command that did not pass. */
Verdict verdict_of_end(SandboxEnd end);
PRINTF_LIKE(3, 4) void verification_set(Verification *verification, Verdict verdict, const char *format, ...);

/* Starts zeroed. What a verification saw, for those who want more than its verdict. */
typedef struct Evidence {
    SandboxResult result;   /* Of the last command that ran. */
    Buffer log;             /* Its output. */
    uint64_t duration_usec; /* Of all the checks that ran. */
    FailedStep step;
    bool denied; /* The gateway refused it something. */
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

/* The digest of a run that failed; for a job, of the step that did. Its excerpt starts with the reason where the output
 * does not give one. */
FailureDigest evidence_digest(const Evidence *evidence, const Verification *verification);
/* The same with no excerpt, and so with nothing to free. */
FailureDigest evidence_summary(const Evidence *evidence, const Verification *verification);
/* Whether that digest has this fingerprint. */
bool evidence_has_fingerprint(const Evidence *evidence, const Verification *verification, const char *fingerprint);
