/* How a repair ended, and what it learnt. Its JSON is the result of the job, and what `darn fix --json` prints. */
#pragma once

#include "stages/guard/candidate.h"
#include "stages/prepare/origin.h"

typedef enum RepairOutcome {
    REPAIR_INFRA, /* darn could not tell whether the failure can be fixed. */
    REPAIR_GREEN,
    REPAIR_FLAKY,
    REPAIR_GROUPED, /* The base branch has the same failure. */
    REPAIR_UNFIXED,
    REPAIR_NEEDS_REVIEW, /* The best patch is flagged. */
    REPAIR_PARTIAL,      /* It is not, but it leaves some checks or jobs red. */
    REPAIR_FIXED,
} RepairOutcome;

const char *repair_outcome_name(RepairOutcome outcome);

/* Starts zeroed. A pointer is NULL where its key is absent. It is borrowed, or else given by repair_result_keep(). */
typedef struct RepairResult {
    RepairOutcome outcome;
    const char *reason;
    Candidates candidates;
    const json_t *usage; /* As in stages/common/usage.h. */
    const json_t *time;  /* As in stages/common/timing.h. */
    bool filled_caches;  /* Its warm base would gain from a run of the checks. */

    /* Once the checks have run */
    bool checked;
    bool warm;                    /* The workspace came from the warm base. */
    bool drift;                   /* A dependency broke the check. */
    const json_t *known_failures; /* [ids of tests] */
    const json_t *baseline;       /* What a later verification needs to allow for those: see results/known.h. */
    const json_t *versions;       /* What `setup` installed, as in stages/prepare/versions.h. */

    const json_t *jobs, *job_choice; /* If CI's jobs are the checks, as stages/verify/jobs.h gives them. */

    /* If one failed */
    const char *check;          /* Its name. */
    const char *log;            /* The end of its output. */
    const char *excerpt;        /* The telling lines of that. */
    const char *fingerprint;    /* The same for the same failure at another time, place or line. */
    const json_t *failed_tests; /* [ids], without the known failures. */
    const json_t *left_out;     /* For a checkout: see stages/prepare/left_out.h. */
    const json_t *drifted;      /* [{"ecosystem", "name", "from", "to"}] */
    const json_t *culprit; /* As in stages/culprit/culprit.h. A race that ends unfixed or flagged always has one. */

    /* For REPAIR_GROUPED: the base branch's incident, or else 0 and the commit that needs one. */
    int64_t group;
    const char *group_sha;

    /* For darnd */
    Origin origin;           /* Of the commit. */
    const char *environment; /* staleness_environment() of the verifications. */
    const json_t *measure;   /* staleness_measure(), if upstream answered. */

    json_t *kept;
} RepairResult;

void repair_result_release(RepairResult *result);

/* The first takes a reference and the second a copy, which last as long as the result. NULL gives NULL. */
const json_t *repair_result_keep(RepairResult *result, json_t *value);
const char *repair_result_keep_text(RepairResult *result, const char *text);

/* Sets the outcome and the reason, and leaves the candidates. */
PRINTF_LIKE(3, 4) void repair_result_set(RepairResult *result, RepairOutcome outcome, const char *format, ...);
/* The same, and drops the candidates. */
void repair_result_end(RepairResult *result, RepairOutcome outcome, const char *reason);

/* Ranks the candidates, and sets the outcome that follows from them. 'failure' says how the check failed. */
void repair_result_conclude(RepairResult *result, const char *failure);
/* The outcome that the candidate gives if it wins. */
RepairOutcome repair_outcome_of(const Candidate *winner);
/* The candidate of rank 1, or NULL. */
Candidate *repair_result_winner(const RepairResult *result);

/* Adds the members to the object 'out', with "winner": a name or null. It fails if a patch cannot be shown. */
int repair_result_write(const RepairResult *result, json_t *out, Error *err);
/* The reverse, with candidates as candidate_read() gives them. It borrows from 'value'. An unknown outcome reads as
 * REPAIR_INFRA. Release the result. */
RepairResult repair_result_read(const json_t *value);
