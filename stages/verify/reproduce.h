/* Step two: is the failure real, steady, and the project's own? */
#pragma once

#include "stages/verify/quick.h"
#include "stages/verify/verify.h"

typedef enum Reproduction { REPRODUCED, REPRODUCTION_GREEN, REPRODUCTION_FLAKY } Reproduction;

/* Starts zeroed. All but 'reproduction' is from the first run. */
typedef struct Failure {
    Reproduction reproduction;
    Verification verification;
    Evidence evidence;    /* Its 'check' names the check that failed. */
    char *excerpt;        /* The telling lines of its output, printable. NULL if it passed. */
    char fingerprint[17]; /* The same for the same failure at another time, place or line. "" if it passed. */
    bool steady;          /* A compiler, linter or formatter reported it, so it does not come and go. */
    bool has_complaints;  /* One of those reported something, perhaps beside tests that failed. */
    Recording *recording; /* Of a rerun that failed, for the fixers. May be NULL. */
    bool filled_caches;   /* Which the workspace's later runs have. */
    QuickCheck *quick;    /* May be NULL. */
    /* Completed by failure_baseline(). */
    Strings known;    /* Sorted: tests whose failure does not block a fix. */
    json_t *baseline; /* As in results/known.h, if there are known failures; else NULL. */
} Failure;

/* Runs the checks in a fork, and after a failure twice more. A missing tool or a full disk is an error, as is a failed
 * sandbox. Release the result also after one. */
int reproduce(const Workspace *workspace, Failure *ret_failure, Error *err);
/* The first run of those alone. */
int failure_observe(const Workspace *workspace, Failure *ret_failure, Error *err);
/* Once reproduced, and before any thread shares the workspace: finds the known failures, from `known_failures` and
 * from 'last_green' (a commit id, or NULL). If there are any, the failure is reproduced again without them, so look at
 * 'reproduction' afterwards; and the workspace borrows failure->baseline, so that all its verifications allow for them.
 * A later recheck does the same if its spec has that baseline. */
int failure_baseline(Workspace *workspace, const char *last_green, Failure *failure, Error *err);
/* After verify_control() of a check that fails: if the control passed, patches are not committed from now on. Before
 * any thread shares the workspace. */
void failure_heed_control(const Workspace *workspace);
/* Fills 'excerpt', 'fingerprint' and 'steady' from 'verification' and 'evidence', which are a failed run's. */
void failure_describe(Failure *failure);
void failure_release(Failure *failure);

/* CI has the network, its secrets and hours of time. So a job that failed for want of one has said nothing: this gives
 * the reason, or NULL. */
const char *job_lacks(const Project *project, const Evidence *evidence);

/* Whether a command failed because a program that is not the project's own could not be run. 'root' is the project's
 * place. The caller frees *ret_name, which is NULL if the output names none. */
bool failure_lacks_tool(int status, const Buffer *log, const char *root, char **ret_name);
