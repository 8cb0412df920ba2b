/* The verifications of one repair. Patches that give the same tree are verified once. */
#pragma once

#include "stages/verify.h"

typedef struct Trial {
    ObjectId commit, tree;
    Verification verification;
    Evidence evidence;
} Trial;

typedef struct Trials Trials;

Trials *trials_new(const Workspace *workspace);
void trials_free(Trials *trials);
DEFINE_RELEASE(trials_release, Trials, trials_free)

/* Commits the patch with the calling thread's 'repo' and verifies it, or waits for whoever is at it already. Safe from
 * several threads. The trial lives as long as 'trials'. */
int trials_run(Trials *trials, Repo *repo, const Patch *patch, const char *fixer, const Trial **ret_trial, Error *err);

static inline bool trial_passed(const Trial *trial) {
    return trial && trial->verification.verdict == VERDICT_PASSED;
}
