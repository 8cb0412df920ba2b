/* New files that both a fixer and the check make. Most are the litter of a build, but one may be part of the fix. */
#include "base/fs.h"
#include "base/text.h"
#include "stages/guard/flags/patch_review.h"

static bool is_edit(const void *unused, const PatchFile *file) {
    (void) unused;
    return file->before.mode != ENTRY_ABSENT;
}

static bool is_edit_or_text(const void *unused, const PatchFile *file) {
    return is_edit(unused, file) || !entry_is_binary(&file->after);
}

static bool is_not_output(const void *written, const PatchFile *file) {
    return is_edit(NULL, file) || !strings_search(written, file->path);
}

static bool is_text_output(const void *written, const PatchFile *file) {
    return !is_not_output(written, file) && !entry_is_binary(&file->after);
}

static bool adds_binary(const Patch *patch) {
    for (size_t i = 0; i < patch->count; i++)
        if (!is_edit_or_text(NULL, &patch->files[i]))
            return true;
    return false;
}

int patch_review_set_output_aside(const PatchReview *review, Proposal *proposal, Error *err) {
    static const PatchFilter attempts[] = {is_edit, is_edit_or_text};
    SCOPED(patch_release) Patch tried = {0}, whole = {0};
    const Trial *trial = NULL;

    if (!proposal->littered && !adds_binary(&proposal->patch) && proposal->oversize.count == 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(attempts) && !trial_passed(trial); i++) {
        patch_release(&tried);
        patch_select(&proposal->patch, attempts[i], NULL, &tried);
        int r = patch_review_try(review, &tried, &trial, NULL, err);
        if (r < 0)
            return r;
    }
    if (!trial_passed(trial))
        return 0;

    const Strings *written = &trial->evidence.written;
    whole = MOVE(proposal->patch);
    patch_select(&whole, is_not_output, written, &proposal->patch);
    patch_select(&whole, is_text_output, written, &proposal->litter);
    for (size_t i = 0; i < whole.count; i++)
        if (!is_not_output(written, &whole.files[i]))
            strings_add(&proposal->dropped, whole.files[i].path);
    FOR_EACH_STRING (path, &proposal->oversize)
        if (strings_search(written, path))
            strings_add(&proposal->dropped, path);
    strings_subtract(&proposal->oversize, written);
    return 0;
}

/* Returns 1 if the candidate passes with these files too, and then has them. */
static int files_try(PatchReview *review, const Patch *files, Error *err) {
    SCOPED(patch_release) Patch whole = {0};
    const Trial *trial = NULL;

    if (files->count == 0)
        return 0;
    patch_select(&review->candidate->patch, NULL, NULL, &whole);
    patch_select(files, NULL, NULL, &whole);
    int r = patch_review_try(review, &whole, &trial, NULL, err);
    if (r < 0 || !trial_passed(trial))
        return r;
    patch_review_adopt(review, &whole, trial);
    return 1;
}

/* A check that regenerates files and compares them with git's needs those files in the patch. But one that does not
 * make them again may have been fooled, as make is by the half-written output of a failed rule. */
static int needed_output_restore(PatchReview *review, const Patch *litter, Error *err) {
    int r = files_try(review, litter, err);

    for (size_t i = 0; r > 0 && i < litter->count; i++)
        if (!strings_search(&review->trial->evidence.written, litter->files[i].path))
            strings_add(&review->leftovers, litter->files[i].path);
    return r < 0 ? r : 0;
}

/* Whether the project commits such files there, as with migrations or generated code. */
static bool has_committed_kin(const Strings *committed, const char *path) {
    const char *name = path_name(path), *extension = strrchr(name, '.');
    size_t folder_size = (size_t) (name - path);

    FOR_EACH_STRING (other, committed)
        if (extension && extension != name && strncmp(other, path, folder_size) == 0 &&
            !strchr(other + folder_size, '/') && text_ends_with(other, extension))
            return true;
    return false;
}

static bool is_moved(const Patch *patch, const PatchFile *file) {
    for (const PatchFile *other = patch->files; other < patch->files + patch->count; other++)
        if (other->after.mode == ENTRY_ABSENT &&
            (text_equal(path_name(other->path), path_name(file->path)) || entry_equal(&other->before, &file->after)))
            return true;
    return false;
}

static bool is_listed(const void *paths, const PatchFile *file) {
    return strings_contain(paths, file->path);
}

int patch_review_restore_output(PatchReview *review, const Patch *litter, Error *err) {
    const Guard *guard = &review->judge->guard;
    SCOPED(strings_release) Strings committed = {0};
    SCOPED(patch_release) Patch meant = {0};

    if (litter->count == 0)
        return 0;
    if (!trial_passed(review->trial))
        return needed_output_restore(review, litter, err);
    int r = repo_changes(guard->repo, NULL, guard->base, &committed, err);
    if (r < 0)
        return r;
    for (const PatchFile *file = litter->files; file < litter->files + litter->count; file++)
        if (has_committed_kin(&committed, file->path) || is_moved(&review->candidate->patch, file))
            strings_add(&review->outputs, file->path);
    patch_select(litter, is_listed, &review->outputs, &meant);
    r = files_try(review, &meant, err);
    return r < 0 ? r : 0;
}
