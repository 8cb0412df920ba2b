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

Trials *trials_new(const Workspace *workspace);
void trials_free(Trials *trials);
DEFINE_RELEASE(trials_release, Trials, trials_free)

/* Commits the patch with the calling thread's 'repo' and verifies it, or waits for whoever is at it already. Safe from
 * several threads. The trial lives as long as 'trials'. */
int trials_run(Trials *trials, Repo *repo, const Patch *patch, const char *fixer, const Trial **ret_trial, Error *err);

/* Tells a fix from luck, for the final patch of a candidate whose trial passed as 'tree': it must pass twice more, and
 * the unpatched commit must fail once more. If not, *verification becomes a failure. A failure that a compiler, linter
 * or formatter reported costs no run. Once per tree; safe from several threads. */
int trials_confirm(Trials *trials, const Failure *failure, const ObjectId *tree, const char *fixer,
                   Verification *verification, Error *err);
/* Whether the unpatched commit passed in trials_confirm(): the outcome is then `flaky`, and no candidate counts. */
bool trials_found_flaky(Trials *trials);

static inline bool trial_passed(const Trial *trial) {
    return trial && trial->verification.verdict == VERDICT_PASSED;
}
