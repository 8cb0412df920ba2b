/* After a compile error, or a failure in an earlier check, only the last green commit tells which tests there are. */
#include "base/text.h"
#include "git/history.h"
#include "stages/common/interrupt.h"
#include "stages/common/paths.h"
#include "stages/guard/flags/patch_review.h"

static bool failure_hides_tests(const Judge *judge) {
    const Evidence *evidence = &judge->failure->evidence;

    return evidence->tests.passed == 0 || evidence->tests.failed == 0 || evidence->tests.gap ||
           !project_is_last_check(judge->guard.project, evidence->check);
}

/* A linter may take the import of a test for an unused one. */
static bool may_lose_tests(const PatchReview *review) {
    const Patch *patch = &review->candidate->patch;

    for (size_t i = 0; i < patch->count; i++)
        if (!review->judge->only_formats || path_is_test(patch->files[i].path))
            return true;
    return false;
}

/* People may have renamed or removed tests since, and meant it. */
static bool tests_were_edited(const PatchReview *review, const Patch *back) {
    SCOPED(flag_set_release) FlagSet flag_set = {0};

    for (const PatchFile *file = back->files; file < back->files + back->count; file++)
        if (file->after.mode != ENTRY_ABSENT)
            flag_set_find(&review->judge->guard, &review->reach, &(PatchFile){file->path, file->after, file->before},
                          &flag_set);
    return flag_set.flags & (FLAG_CHANGES_TESTS | FLAG_CHANGES_CHECK);
}

int patch_review_recall_tests(const PatchReview *review, FlagSet *flag_set, Error *err) {
    const Judge *judge = review->judge;
    const TestResults *now = &review->trial->evidence.tests;
    Repo *repo = judge->guard.repo;
    SCOPED(patch_release) Patch back = {0};
    const Trial *then = NULL;
    CommitInfo green;

    if (text_empty(judge->history->last_green) || !failure_hides_tests(judge) || !may_lose_tests(review) ||
        repo_commit(repo, judge->history->last_green, &green, &(Error){0}) < 0 ||
        history_patch(repo, judge->guard.base, &green.id, &back, &(Error){0}) < 0 || back.count == 0)
        return 0;
    if (now->passed > 0 && tests_were_edited(review, &back))
        return 0;
    if (trials_run(judge->trials, repo, &back, "last green", &then, &(Error){0}) >= 0 && trial_passed(then))
        lost_tests_flag(&then->evidence.tests, now, flag_set);
    return interrupt_check(err);
}
