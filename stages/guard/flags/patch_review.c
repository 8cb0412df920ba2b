#include "stages/guard/flags/patch_review.h"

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
    if (judge->only_formats || (judge->formatted && strings_search(judge->formatted, file->path)))
        return true;
    if (!formatted || entry_equal(&formatted->after, &file->after))
        return formatted;
    flag_set_find(&judge->guard, &review->reach, &(PatchFile){file->path, formatted->after, file->after}, &rest);
    return !rest.flags;
}

void patch_review_flag_set(const PatchReview *review, const PatchFile *file, FlagSet *flag_set) {
    if (strings_contain(&review->outputs, file->path))
        flag_set_add(flag_set, FLAG_GUESS, file->path, "it adds '%.200s', which the check makes too and passes without",
                     file->path);
    if (is_formatting_only(review, file) || strings_contain(&review->new_tests, file->path))
        return;
    if (strings_search(&review->leftovers, file->path))
        flag_set_add(flag_set, FLAG_CHANGES_CHECK, file->path,
                     "it needs '%.200s', which the failing check left behind and the passing one does not make",
                     file->path);
    flag_set_find(&review->judge->guard, &review->reach, file, flag_set);
}

unsigned patch_review_flags(const PatchReview *review, const PatchFile *file) {
    SCOPED(flag_set_release) FlagSet flag_set = {0};

    patch_review_flag_set(review, file, &flag_set);
    return flag_set.flags;
}

bool trial_loses_tests(const Trial *trial, const TestResults *before) {
    SCOPED(flag_set_release) FlagSet flag_set = {0};

    lost_tests_flag(before, &trial->evidence.tests, &flag_set);
    return flag_set.flags;
}
