/* The verifications of one repair. Patches that give the same tree are verified once. */
#pragma once

#include "stages/verify/reproduce.h"

typedef struct Trial {
    ObjectId commit, tree;
    Verification verification;
    Evidence evidence;
} Trial;

typedef struct Trials Trials;

/* A commit that fails, and the means to try patches on it. All is borrowed. */
typedef struct FailingState {
    const Workspace *workspace;
    const Failure *failure;
    Trials *trials;
} FailingState;

/* The failure is the workspace's own, and may be NULL. */
Trials *trials_new(const Workspace *workspace, const Failure *failure);
/* For a workspace that is derived from that of 'whole'. A patch is tried there, together with what lies beneath it. */
Trials *trials_new_on_top(const Workspace *workspace, Trials *whole);
void trials_free(Trials *trials);
DEFINE_RELEASE(trials_release, Trials, trials_free)

/* Commits the patch with the calling thread's 'repo' and verifies it, or waits for whoever is at it already. Safe from
 * several threads. The trial lives as long as 'trials'. */
int trials_run(Trials *trials, Repo *repo, const Patch *patch, const char *fixer, const Trial **ret_trial, Error *err);

/* Gives the patch a quick run, unless it has had its trial. Once per tree; safe from several threads.
 * The reason of a failure goes to 'ret_verification', which may be NULL. */
QuickAnswer trials_try_quickly(Trials *trials, Repo *repo, const Patch *patch, const char *fixer,
                               Verification *ret_verification);

/* A recording of a trial that failed, which lives as long as the trials; it may be NULL. Once per tree; safe from
 * several threads. */
int trials_record(Trials *trials, const Trial *trial, const char *part, Recording **ret_recording, Error *err);

/* Of the trials of a job that failed, the one that got to the last step after 'first' in the same file; or NULL. Only
 * while none runs. */
const Trial *trials_furthest(const Trials *trials, const FailedStep *first);

/* Tells a fix from luck, for the final patch of a candidate whose trial passed as 'tree': it must pass twice more, and
 * the unpatched commit must fail once more. If not, *verification becomes a failure. Quick runs do for that if they all
 * agree. A failure that a compiler, linter or formatter reported costs no run. Once per tree; safe from several
 * threads. */
int trials_confirm(Trials *trials, const Failure *failure, const ObjectId *tree, const char *fixer,
                   Verification *verification, Error *err);
/* Whether the unpatched commit passed in trials_confirm(): the outcome is then `flaky`, and no candidate counts. */
bool trials_found_flaky(Trials *trials);

static inline bool trial_passed(const Trial *trial) {
    return trial && trial->verification.verdict == VERDICT_PASSED;
}
