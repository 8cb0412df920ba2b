/* A commit's jobs of CI, as one repair sees them. It takes them one by one, the cheap ones first, until one is red.
 * That one leads: the race mends it, as it would any check. The others then have their say on the patch. */
#pragma once

#include "stages/verify/reproduce.h"

typedef struct JobSet JobSet;

/* NULL unless the project uses jobs. What the spec points to must outlive the set. */
JobSet *job_set_new(const WorkspaceSpec *spec);
void job_set_free(JobSet *set);
DEFINE_RELEASE(job_set_release, JobSet, job_set_free)

/* Gives the spec for the next job that is wanted, which lasts as long as the set, and returns 1; or 0 after the last.
 */
int job_set_next(JobSet *set, const WorkspaceSpec **ret_spec, Error *err);
/* Takes in how that job ran, or else 'trouble', and returns whether it leads. If not, it takes the workspace. With
 * 'any', one that passes leads too. */
bool job_set_settle(JobSet *set, Workspace **workspace, const Failure *failure, const Error *trouble, bool any);
/* For a set in which none leads: green, flaky, or else an error that names each job without a verdict. The caller frees
 * *ret_reason. */
int job_set_conclude(const JobSet *set, Reproduction *ret_end, char **ret_reason, Error *err);

/* In place of that search: the spec for the job with this key, or with NULL for the first. -ESRCH if it cannot run. */
int job_set_lead(JobSet *set, const char *key, const WorkspaceSpec **ret_spec, Error *err);

/* Gives the spec of one entry of each usual job that can run, from *place on, which starts at 0. Returns 0 after the
 * last. */
int job_set_next_group(JobSet *set, size_t *place, const WorkspaceSpec **ret_spec, Error *err);

/* What the jobs besides the lead say of a commit. */
typedef struct JobProof {
    Verification verification;
    char caveat[512]; /* Why CI may stay red though it passes, or "". */
    json_t *left;     /* [{"name", "key"}]: the jobs that are red with and without it, and no worse. Or NULL. */
} JobProof;

void job_proof_release(JobProof *proof);

/* Runs one entry of each other job, and those that were asked for. A job fails the commit if it passes without the
 * patch. Once the project's choice has a lead, one that is red either way does so too, unless it was red before, or
 * is among the choice's "left". */
int job_set_prove(JobSet *set, const ObjectId *commit, const char *part, JobProof *ret_proof, Error *err);

/* Walks the other jobs that are red without a patch, one entry of each, from *place on, which starts at 0. With 'seeks'
 * it runs the linters and type checks that have not run; otherwise it takes those that the last proof left red. It
 * returns 0 after the last. The set owns the workspace, which lasts until the next call, and the key. */
int job_set_next_red(JobSet *set, size_t *place, bool seeks, const Workspace **ret_workspace, Failure *ret_failure,
                     const char **ret_key, Error *err);
/* After a proof, for the row of the job that leads: the patch may leave that one red too. */
void job_set_note_left(JobSet *set, const json_t *left);

/* [{"name", "workflow", "file", "line", "state", "reason", "notes", "with_patch"?}] for all jobs. A state is "passed",
 * "failed", "flaky", "cannot-run", "not-run" or "left-out". The caller owns it. */
json_t *job_set_rows(const JobSet *set);
/* The project's "job_choice" for later verifications, with what has been learnt. The set owns it. */
json_t *job_set_choice(const JobSet *set);
