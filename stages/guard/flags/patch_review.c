#include "stages/guard/flags/patch_review.h"

#include "base/text.h"
#include "git/history.h"
#include "stages/common/interrupt.h"
#include "stages/common/paths.h"
#include "stages/guard/flags/source.h"
#include "stages/tools/mending.h"

void patch_review_release(PatchReview *review) {
    reach_release(&review->reach);
    strings_release(&review->leftovers);
    strings_release(&review->new_tests);
    strings_release(&review->outputs);
    patch_release(&review->formatted);
}

int patch_review_try(const PatchReview *review, const Patch *patch, const Trial **ret_trial, char **ret_refusal,
                     Error *err) {
    const Judge *judge = review->judge;
    SCOPED(memory_release) char *refusal = NULL;

    *ret_trial = NULL;
    if (patch->count == 0)
        return 0;
    int r = guard_refusal(&judge->guard, patch, &refusal, err);
    if (r < 0)
        return r;
    if (!refusal)
        return trials_run(judge->trials, judge->guard.repo, patch, review->candidate->name, ret_trial, err);
    if (ret_refusal)
        *ret_refusal = MOVE(refusal);
    return 0;
}

void patch_review_adopt(PatchReview *review, Patch *patch, const Trial *trial) {
    Candidate *candidate = review->candidate;

    candidate_take_patch(candidate, patch);
    review->trial = trial;
    if (trial) {
        candidate->verification = trial->verification;
        candidate->commit = trial->commit;
        candidate->tree = trial->tree;
    }
}

static bool is_formatting_only(const PatchReview *review, const PatchFile *file) {
    const Judge *judge = review->judge;
    const PatchFile *formatted = patch_find(&review->formatted, file->path);
    SCOPED(flag_set_release) FlagSet rest = {0};

    if (file->before.mode != file->after.mode)
        return false;
    if (judge->only_formats || (judge->formatted && strings_search(judge->formatted, file->path)) ||
        change_only_wraps(file))
        return true;
    if (!formatted || entry_equal(&formatted->after, &file->after))
        return formatted;
    file_flags_find(&judge->guard, &review->reach, &(PatchFile){file->path, formatted->after, file->after}, &rest);
    return !rest.flags;
}

void patch_review_file(const PatchReview *review, const PatchFile *file, FlagSet *raised) {
    if (strings_contain(&review->outputs, file->path))
        flag_set_add(raised, FLAG_GUESS, file->path, "it adds '%.200s', which the check makes too and passes without",
                     file->path);
    if (is_formatting_only(review, file) || strings_contain(&review->new_tests, file->path))
        return;
    if (strings_search(&review->leftovers, file->path))
        flag_set_add(raised, FLAG_CHANGES_CHECK, file->path,
                     "it needs '%.200s', which the failing check left behind and the passing one does not make",
                     file->path);
    file_flags_find(&review->judge->guard, &review->reach, file, raised);
}

unsigned patch_review_flags(const PatchReview *review, const PatchFile *file) {
    SCOPED(flag_set_release) FlagSet raised = {0};

    patch_review_file(review, file, &raised);
    return raised.flags;
}

static bool trial_loses_tests(const Trial *trial, const TestResults *before) {
    SCOPED(flag_set_release) FlagSet raised = {0};

    lost_tests_flag(before, &trial->evidence.tests, &raised);
    return raised.flags;
}

static bool is_not_new_test(const void *review, const PatchFile *file) {
    return file->before.mode != ENTRY_ABSENT || file->after.mode != ENTRY_FILE || !path_is_test(file->path) ||
           patch_review_flags(review, file) != FLAG_CHANGES_TESTS;
}

/* Tries the candidate without some of its files. A check that passes without a change may just not reach it, so this
 * never takes a file out of the candidate. The trial is NULL if the filter keeps all or nothing. */
static int part_try(const PatchReview *review, PatchFilter keep, Patch *out, const Trial **ret_trial, Error *err) {
    *ret_trial = NULL;
    patch_select(&review->candidate->patch, keep, review, out);
    return out->count == review->candidate->patch.count ? 0 : patch_review_try(review, out, ret_trial, NULL, err);
}

int patch_review_clear_new_tests(PatchReview *review, Error *err) {
    const TestResults *with = &review->trial->evidence.tests;
    const Patch *whole = &review->candidate->patch;
    SCOPED(patch_release) Patch rest = {0};
    const Trial *trial = NULL;

    int r = with->passed > 0 ? part_try(review, is_not_new_test, &rest, &trial, err) : 0;
    if (r < 0 || !trial_passed(trial))
        return r;
    const TestResults *without = &trial->evidence.tests;
    if (without->passed == 0 || with->passed <= without->passed || with->skipped > without->skipped ||
        trial_loses_tests(review->trial, without))
        return 0;
    for (size_t i = 0; i < whole->count; i++)
        if (!patch_find(&rest, whole->files[i].path))
            strings_add(&review->new_tests, whole->files[i].path);
    return 0;
}

/* A source file stays whatever it is flagged for, and so do manifests, which must agree with their lockfiles. */
static bool is_essential(const void *userdata, const PatchFile *file) {
    const PatchReview *review = userdata;
    const char *path = path_below(file->path, review->judge->guard.prefix) ?: file->path;

    if (strings_contain(&review->outputs, file->path))
        return false;
    if (path_is_manifest(path) ||
        (!path_is_test(path) && !path_steers_checks(path) && !strings_contain(&review->reach.scripts, file->path) &&
         !strings_contain(&review->reach.expected, file->path)))
        return true;
    return !(patch_review_flags(review, file) & (FLAG_CHANGES_TESTS | FLAG_CHANGES_CHECK));
}

int patch_review_find_partial(const PatchReview *review, Patch *out, Error *err) {
    const Trial *trial = NULL;

    int r = part_try(review, is_essential, out, &trial, err);
    if (r < 0 || !trial_passed(trial))
        patch_release(out);
    return r;
}

/* After a compile error, or a failure in an earlier check, only the last green commit tells which tests there are. */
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
    SCOPED(flag_set_release) FlagSet raised = {0};

    for (const PatchFile *file = back->files; file < back->files + back->count; file++)
        if (file->after.mode != ENTRY_ABSENT)
            file_flags_find(&review->judge->guard, &review->reach, &(PatchFile){file->path, file->after, file->before},
                            &raised);
    return raised.flags & (FLAG_CHANGES_TESTS | FLAG_CHANGES_CHECK);
}

int patch_review_recall_tests(const PatchReview *review, FlagSet *raised, Error *err) {
    const Judge *judge = review->judge;
    const TestResults *now = &review->trial->evidence.tests;
    Repo *repo = judge->guard.repo;
    SCOPED(patch_release) Patch back = {0};
    const Trial *then = NULL;
    CommitInfo green;

    if (text_empty(judge->history->last_green) || !failure_hides_tests(judge) || !may_lose_tests(review) ||
        repo_commit(repo, judge->history->last_green, &green, IGNORE_ERROR("it may have been pruned")) < 0 ||
        history_patch(repo, judge->guard.base, &green.id, &back, IGNORE_ERROR("there is nothing to compare with")) <
            0 ||
        back.count == 0)
        return 0;
    if (now->passed > 0 && tests_were_edited(review, &back))
        return 0;
    if (trials_run(judge->trials, repo, &back, "last green", &then, IGNORE_ERROR("there is nothing to compare with")) >=
            0 &&
        trial_passed(then))
        lost_tests_flag(&then->evidence.tests, now, raised);
    return interrupt_check(err);
}

static bool is_absent_from(const void *patch, const PatchFile *file) {
    return !patch_find(patch, file->path);
}

/* The failing run may never have got to the formatter. One with the candidate's other files, left in 'out', does. */
static int formatter_reach(const PatchReview *review, Patch *out, Recording **ret_recording, Error *err) {
    const Trial *trial = NULL;

    *ret_recording = NULL;
    int r = part_try(review, is_essential, out, &trial, err);
    if (r < 0 || !trial || trial->verification.verdict != VERDICT_FAILED)
        return r;
    FailureDigest digest = evidence_summary(&trial->evidence, &trial->verification);
    return digest.has_complaints ? trials_record(review->judge->trials, trial, NULL, ret_recording, err) : 0;
}

/* How a formatter ends does not matter: only a file that it wrote can clear a flag. */
int patch_review_reformat(PatchReview *review, Error *err) {
    const Judge *judge = review->judge;
    const Patch *patch = &review->candidate->patch;
    Recording *recording = judge->failure->recording;
    SCOPED(patch_release) Patch beneath = {0};
    SCOPED(proposal_release) Proposal proposal = {0};
    bool any_flagged = false;

    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++)
        any_flagged |= file->before.mode == file->after.mode && patch_review_flags(review, file);
    int r =
        any_flagged && !mending_applies(recording, FIX_FORMAT) ? formatter_reach(review, &beneath, &recording, err) : 0;
    if (r < 0 || !any_flagged || !recording || !tools_are_installed(&recording->files))
        return r;
    SCOPED(mending_release) Mending mending = {recording, .kind = FIX_FORMAT};
    r = mending_run(&mending, workspace_base(judge->workspace), err);
    if (r >= 0 && mending.changed.count > 0 && !mending.by_project)
        r = proposal_collect(&mending.fork, &(Strings){0}, &proposal, err);
    if (r < 0)
        return error_add(err, r, "cannot compare the patch with the formatter's output");
    patch_select(&proposal.patch, is_absent_from, &beneath, &review->formatted);
    return 0;
}
