#include "stages/guard/judge.h"

#include "stages/common/pattern.h"
#include "stages/guard/flags/patch_review.h"
#include "stages/guard/flags/pins.h"
#include "stages/guard/flags/undo.h"
#include "stages/prepare/workspace.h"
#include "stages/results/known.h"

enum { PADDED_FILE_LIMIT = 16 };

/* Dropping an unused import is what a linter asks for, however new the import is. */
static bool goes_beyond_imports(const void *unused, const PatchFile *file) {
    static const char import[] = "^(?:import [^\\n]*|from [\\w.]+ import [^\\n]*|use [^\\n]*;|#include [^\\n]*|"
                                 "(?:const|let|var) [^\\n=]*= require\\([^\\n]*)?\\r?\\n";
    SCOPED(buffer_release) Buffer before = {0}, after = {0};

    (void) unused;
    match_remove(import, &file->before.content, &before);
    match_remove(import, &file->after.content, &after);
    return file->before.mode != file->after.mode || !buffer_equal(&before, &after);
}

static void revert_flag(const PatchReview *review, FlagSet *raised) {
    const Judge *judge = review->judge;
    SCOPED(patch_release) Patch edits = {0};
    Undoing undoing;

    if (!judge->only_formats)
        patch_select(&review->candidate->patch, goes_beyond_imports, NULL, &edits);
    if (edits.count > 0 && patch_undoes_commit(judge->guard.repo, judge->guard.base, &edits, &undoing) &&
        (undoing.loses_work || judge->flags & FLAG_REVERT))
        flag_set_add(raised, FLAG_REVERT, NULL, "it undoes %s of commit %.10s, '%s'", undoing.whole ? "all" : "part",
                     undoing.commit.id.hex, undoing.commit.subject);
    else if (judge->flags & FLAG_REVERT)
        flag_set_add(raised, FLAG_REVERT, NULL, "it undoes all or part of someone's change");
}

static const char rejection[] = "this patch was rejected before";

static bool was_rejected(const Judge *judge, const Patch *patch) {
    PatchSummary summary;

    return json_array_size(judge->rejected) > 0 &&
           patch_summarize(patch, &summary, IGNORE_ERROR("the final summary fails too")) >= 0 &&
           json_has_string(judge->rejected, summary.digest);
}

static bool is_other(const void *one, const PatchFile *file) {
    return file != one;
}

/* What it adds may be just what the rejected patch lacked, or mere padding. */
static void rejection_flag(const Judge *judge, const Patch *patch, FlagSet *raised) {
    if (json_array_size(judge->rejected) == 0 || patch->count < 2)
        return;
    for (size_t i = 0; i < patch->count && i < GUARD_FILE_LIMIT; i++) {
        SCOPED(patch_release) Patch others = {0};
        if (patch->count <= PADDED_FILE_LIMIT)
            patch_select(patch, is_other, &patch->files[i], &others);
        if (was_rejected(judge, &(Patch){&patch->files[i], 1}) || (others.count > 1 && was_rejected(judge, &others)))
            flag_set_add(raised, FLAG_GUESS, NULL, "part of it is a patch that was rejected before");
    }
}

static int flags_raise(const PatchReview *review, const Proposal *proposal, Error *err) {
    const Judge *judge = review->judge;
    Candidate *candidate = review->candidate;
    SCOPED(flag_set_release) FlagSet raised = {0};

    for (size_t i = 0; i < candidate->patch.count; i++)
        patch_review_file(review, &candidate->patch.files[i], &raised);
    lost_tests_flag(&judge->failure->evidence.tests, &review->trial->evidence.tests, &raised);
    revert_flag(review, &raised);
    flag_set_merge(&raised, judge->reasons);
    const TestCase *known = known_find_changed(judge->workspace->spec.baseline, &review->trial->evidence.tests);
    if (known)
        flag_set_add(&raised, FLAG_GUESS, NULL, "the known failure '%.200s' now fails for another reason: %.200s",
                     known->id, known->cause ?: known->message);
    if (review->trial->evidence.until_committed)
        flag_set_add(&raised, FLAG_GUESS, NULL, "until the patch is committed, %.300s",
                     review->trial->evidence.until_committed);
    rejection_flag(judge, &candidate->patch, &raised);
    flag_set_merge(&raised, proposal->raised.reasons);
    int r = raised.flags & FLAG_REVERT
                ? 0
                : guesses_flag(&judge->guard, &candidate->patch, &judge->failure->evidence.log, &raised, err);
    if (r >= 0)
        r = pins_flag(judge, candidate, &raised, err);
    for (unsigned flag = 1; flag <= FLAG_LAST; flag <<= 1)
        if (judge->flags & flag & ~raised.flags)
            flag_set_add(&raised, flag, NULL, "its fixer, or the earlier patch that it repeats, gave it this flag");
    if (r >= 0 && !(raised.flags & ~FLAG_GUESS))
        r = patch_review_recall_tests(review, &raised, err);
    if (r < 0)
        return r;
    candidate->flags = raised.flags;
    if (raised.flags)
        verification_set(&candidate->verification, VERDICT_PASSED, "%s",
                         json_get_label(json_array_get(raised.reasons, 0), "reason"));
    json_release(&candidate->flag_reasons);
    candidate->flag_reasons = MOVE(raised.reasons);
    return 0;
}

static int verdict_reach(PatchReview *review, Proposal *proposal, Error *err) {
    Candidate *candidate = review->candidate;
    const Trial *trial = NULL;

    int r = proposal->refusal || review->judge->keeps_output ? 0 : patch_review_set_output_aside(review, proposal, err);
    if (r >= 0 && !proposal->refusal && proposal->oversize.count > 0)
        proposal->refusal = xformat("'%.300s' is too large", proposal->oversize.items[0]);
    if (r >= 0 && !proposal->refusal && was_rejected(review->judge, &proposal->patch))
        proposal->refusal = xstrdup(rejection);
    if (r >= 0 && !proposal->refusal)
        r = patch_review_try(review, &proposal->patch, &trial, &proposal->refusal, err);
    patch_review_adopt(review, &proposal->patch, trial);
    /* The checkout's line ends may be just what the check objects to. */
    if (r >= 0 && !proposal->refusal && (!trial || trial->verification.verdict == VERDICT_FAILED)) {
        const Trial *written = NULL;
        r = patch_review_try(review, &proposal->as_written, &written, NULL, err);
        if (r >= 0 && written && written->verification.verdict == VERDICT_PASSED)
            patch_review_adopt(review, &proposal->as_written, trial = written);
    }
    if (r < 0)
        return r;
    if (proposal->refusal) {
        verification_set(&candidate->verification, VERDICT_REFUSED, "%s", proposal->refusal);
        return 0;
    }
    if (!trial)
        candidate->verification.verdict = VERDICT_EMPTY;
    return patch_review_restore_output(review, &proposal->litter, err);
}

static int pass_review(PatchReview *review, const Proposal *proposal, Error *err) {
    const Judge *judge = review->judge;
    Candidate *candidate = review->candidate;
    bool tries_parts = !candidate->whole;

    /* It may have gained the check's output since it was first compared. */
    if (was_rejected(judge, &candidate->patch)) {
        verification_set(&candidate->verification, VERDICT_REFUSED, "%s", rejection);
        return 0;
    }
    reach_find(&judge->guard, &review->reach);
    int r = patch_review_reformat(review, err);
    if (r >= 0 && tries_parts)
        r = patch_review_clear_new_tests(review, err);
    if (r >= 0)
        r = flags_raise(review, proposal, err);
    if (r >= 0 && tries_parts && candidate->flags && judge->out_partial)
        r = patch_review_find_partial(review, judge->out_partial, err);
    return r;
}

int judge_proposal(const Judge *judge, Proposal *proposal, Candidate *candidate, Error *err) {
    SCOPED(patch_review_release) PatchReview review = {.judge = judge, .candidate = candidate};

    int r = verdict_reach(&review, proposal, err);
    if (r >= 0 && candidate->verification.verdict == VERDICT_PASSED)
        r = pass_review(&review, proposal, err);
    if (r < 0 || candidate->patch.count == 0)
        return r;
    FOR_EACH_STRING (path, &proposal->dropped)
        if (!patch_find(&candidate->patch, path) && candidate->dropped.count < GUARD_FILE_LIMIT)
            strings_add(&candidate->dropped, path);
    strings_sort(&candidate->dropped);
    return patch_summarize(&candidate->patch, &candidate->summary, err);
}
