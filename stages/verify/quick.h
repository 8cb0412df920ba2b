/* A quick form of a check that failed: it starts from what that run built, stops after the part that failed, and runs
 * only the tests that did. Its answers steer searches and are never proof. Whoever sees a full run contradict one drops
 * it. Safe from threads. */
#pragma once

#include "stages/tools/recording.h"
#include "stages/verify/verdict.h"

typedef struct QuickCheck QuickCheck;

/* Takes the fork that the failed run left. NULL where nothing is to be gained. The workspace must outlive its runs. */
QuickCheck *quick_check_new(Fork *left, const Evidence *evidence, const Verification *verification);
void quick_check_free(QuickCheck *quick);
DEFINE_RELEASE(quick_check_release, QuickCheck, quick_check_free)

/* Repeats the failure twice, once with everything committed, and returns whether both runs showed it. The other is
 * recorded, unless 'ret_recording' is NULL. Afterwards it is usable only if they did, and were quick. */
bool quick_check_calibrate(QuickCheck *quick, Recording **ret_recording);
/* These accept NULL. */
bool quick_check_is_usable(const QuickCheck *quick);
void quick_check_drop(QuickCheck *quick, const char *part);
/* Whether the calibration counted as reruns, though what the first run built could have settled their result. */
bool quick_check_reused_build(const QuickCheck *quick);
/* The words that narrow a check to the tests that failed, for its ForkCommand's 'wrapper'. May be NULL. */
const Strings *quick_check_focus(const QuickCheck *quick);

typedef enum QuickAnswer {
    QUICK_UNCLEAR, /* It failed in another way, took too long or could not run. */
    QUICK_PASSED,
    QUICK_SAME,
    QUICK_SIMILAR, /* Not the same failure, but one of its tests still fails. */
} QuickAnswer;

typedef struct QuickRun {
    QuickCheck *quick;
    const ObjectId *commit;
    const char *part;
    const Strings *touched; /* Files that get new times, so that what depends on them is built again. May be NULL. */
    bool unhurried;         /* It may take as long as a full run. */

    QuickAnswer answer;
    Verification verification;
} QuickRun;

/* Sets each one's answer, 'width' at a time. */
void quick_runs(QuickRun *runs, size_t count, size_t width);
