/* What a patch does without some of its files. A check that passes without a change may just not reach it, so nothing
 * here ever takes a file out of the candidate. */
#include "stages/common/paths.h"
#include "stages/guard/flags/patch_review.h"

static bool is_not_new_test(const void *review, const PatchFile *file) {
    return file->before.mode != ENTRY_ABSENT || file->after.mode != ENTRY_FILE || !path_is_test(file->path) ||
           patch_review_flags(review, file) != FLAG_CHANGES_TESTS;
}

/* The trial is NULL if the filter keeps all or nothing. */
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

/* A source file stays whatever it is doubted for, and so do manifests, which must agree with their lockfiles. */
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
