#include "stages/judge.h"

typedef struct Hearing {
    const Judge *judge;
    Candidate *candidate;
    Strings leftovers; /* Sorted: output of the failing check that the patch adds and the passing one leaves alone. */
    unsigned left_out; /* Files with these doubts stay out of the next try. */
} Hearing;

/* The trial is NULL if the patch is empty, or if the guard refuses it, which 'ret_refusal' then explains. */
static int patch_try(const Hearing *hearing, const Patch *patch, const Trial **ret_trial, char **ret_refusal,
                     Error *err) {
    const Judge *judge = hearing->judge;
    SCOPED(memory_release) char *refusal = NULL;
    PatchSummary summary;

    *ret_trial = NULL;
    if (patch->count == 0)
        return 0;
    int r = guard_refusal(&judge->guard, patch, &refusal, err);
    if (r >= 0 && !refusal)
        r = patch_summarize(patch, &summary, err);
    if (r < 0)
        return r;
    if (!refusal && json_has_string(judge->rejected, summary.digest))
        refusal = xstrdup("this patch was rejected before");
    if (!refusal)
        return trials_run(judge->trials, judge->guard.repo, patch, candidate_name(hearing->candidate), ret_trial, err);
    if (ret_refusal)
        *ret_refusal = MOVE(refusal);
    return 0;
}

static void candidate_adopt(Candidate *candidate, Patch *patch, const Trial *trial) {
    patch_release(&candidate->patch);
    candidate->patch = *patch;
    *patch = (Patch){0};
    if (trial) {
        candidate->verification = trial->verification;
        candidate->commit = trial->commit;
        candidate->tree = trial->tree;
    }
}

static bool is_edit(const void *unused, const PatchFile *file) {
    (void) unused;
    return file->before.mode != ENTRY_ABSENT;
}

static bool is_edit_or_text(const void *unused, const PatchFile *file) {
    return is_edit(unused, file) || !entry_is_binary(&file->after);
}

static bool is_not_output(const void *written, const PatchFile *file) {
    return is_edit(NULL, file) || !sorted_contain(written, file->path);
}

static bool is_output(const void *written, const PatchFile *file) {
    return !is_not_output(written, file);
}

static bool adds_binary(const Patch *patch) {
    for (size_t i = 0; i < patch->count; i++)
        if (!is_edit_or_text(NULL, &patch->files[i]))
            return true;
    return false;
}

/* A fixer that ran the build after its fix leaves more than the failing check does. Its edits are tried alone, or else
 * with its new text files; a file that the passing check then makes by itself is no part of the fix. */
static int build_output_drop(const Hearing *hearing, Proposal *proposal, Error *err) {
    static const PatchFilter attempts[] = {is_edit, is_edit_or_text};
    SCOPED(patch_release) Patch tried = {0}, kept = {0};
    const Trial *trial = NULL;

    if (!proposal->littered && !adds_binary(&proposal->patch) && proposal->oversize.count == 0)
        return 0;
    for (size_t i = 0; i < COUNT_OF(attempts) && !trial_passed(trial); i++) {
        patch_release(&tried);
        patch_select(&proposal->patch, attempts[i], NULL, &tried);
        int r = patch_try(hearing, &tried, &trial, NULL, err);
        if (r < 0)
            return r;
    }
    if (!trial_passed(trial))
        return 0;

    const Strings *written = &trial->evidence.written;
    patch_select(&proposal->patch, is_not_output, written, &kept);
    patch_select(&tried, is_output, written, &proposal->litter);
    patch_release(&proposal->patch);
    patch_select(&kept, NULL, NULL, &proposal->patch);

    Strings oversize = {0};
    FOR_EACH_STRING (path, &proposal->oversize)
        if (!sorted_contain(written, path))
            strings_add(&oversize, path);
    strings_release(&proposal->oversize);
    proposal->oversize = oversize;
    return 0;
}

/* A check that regenerates files and compares them with git's needs those files in the patch. But one that does not
 * make them again may have been fooled, as make is by the half-written output of a failed rule. */
static int litter_try(Hearing *hearing, const Patch *litter, Error *err) {
    SCOPED(patch_release) Patch whole = {0};
    const Trial *trial = NULL;

    patch_select(&hearing->candidate->patch, NULL, NULL, &whole);
    patch_select(litter, NULL, NULL, &whole);
    int r = patch_try(hearing, &whole, &trial, NULL, err);
    if (!trial_passed(trial))
        return r;
    for (size_t i = 0; i < litter->count; i++)
        if (!sorted_contain(&trial->evidence.written, litter->files[i].path))
            strings_add(&hearing->leftovers, litter->files[i].path);
    candidate_adopt(hearing->candidate, &whole, trial);
    return 0;
}

static unsigned file_doubts(const Hearing *hearing, const PatchFile *file) {
    if (hearing->judge->only_formats && file->before.mode == file->after.mode)
        return 0;
    unsigned doubts = guard_doubts(&hearing->judge->guard, file);
    return sorted_contain(&hearing->leftovers, file->path) ? doubts | FLAG_CHANGES_CHECK : doubts;
}

static bool is_undoubted(const void *userdata, const PatchFile *file) {
    const Hearing *hearing = userdata;
    return !(file_doubts(hearing, file) & hearing->left_out);
}

/* Edits to tests or to the check are dropped where the patch passes without them. */
static int doubts_settle(Hearing *hearing, Error *err) {
    static const unsigned attempts[] = {FLAG_CHANGES_TESTS | FLAG_CHANGES_CHECK, FLAG_CHANGES_CHECK,
                                        FLAG_CHANGES_TESTS};
    Candidate *candidate = hearing->candidate;

    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        SCOPED(patch_release) Patch reduced = {0};
        const Trial *trial = NULL;

        hearing->left_out = attempts[i];
        patch_select(&candidate->patch, is_undoubted, hearing, &reduced);
        int r = reduced.count < candidate->patch.count ? patch_try(hearing, &reduced, &trial, NULL, err) : 0;
        if (r < 0)
            return r;
        if (!trial_passed(trial))
            continue;
        for (size_t j = 0; j < candidate->patch.count; j++)
            if (!is_undoubted(hearing, &candidate->patch.files[j]))
                strings_add(&candidate->dropped, candidate->patch.files[j].path);
        candidate_adopt(candidate, &reduced, trial);
    }
    return 0;
}

static void flags_raise(const Hearing *hearing) {
    Candidate *candidate = hearing->candidate;

    for (size_t i = 0; i < candidate->patch.count; i++) {
        const PatchFile *file = &candidate->patch.files[i];
        unsigned doubts = file_doubts(hearing, file);
        if (doubts && !candidate->flags)
            verification_set(&candidate->verification, VERDICT_PASSED, "%s '%.300s'",
                             doubts == FLAG_EXECUTABLE ? "it adds the executable" : "it needs its change to",
                             file->path);
        candidate->flags |= doubts;
    }
}

static int verdict_reach(Hearing *hearing, Proposal *proposal, Error *err) {
    Candidate *candidate = hearing->candidate;
    const Trial *trial = NULL;

    int r = proposal->refusal ? 0 : build_output_drop(hearing, proposal, err);
    if (r >= 0 && !proposal->refusal && proposal->oversize.count > 0)
        proposal->refusal = xformat("'%.300s' is too large", proposal->oversize.items[0]);
    if (r >= 0 && !proposal->refusal)
        r = patch_try(hearing, &proposal->patch, &trial, &proposal->refusal, err);
    candidate_adopt(candidate, &proposal->patch, trial);
    if (r < 0)
        return r;
    if (proposal->refusal) {
        verification_set(&candidate->verification, VERDICT_REFUSED, "%s", proposal->refusal);
        return 0;
    }
    if (!trial)
        candidate->verification.verdict = VERDICT_EMPTY;
    return trial_passed(trial) || proposal->litter.count == 0 ? 0 : litter_try(hearing, &proposal->litter, err);
}

int judge_proposal(const Judge *judge, Proposal *proposal, Candidate *candidate, Error *err) {
    Hearing hearing = {.judge = judge, .candidate = candidate};

    int r = verdict_reach(&hearing, proposal, err);
    if (r >= 0 && candidate->verification.verdict == VERDICT_PASSED) {
        r = doubts_settle(&hearing, err);
        flags_raise(&hearing);
    }
    strings_release(&hearing.leftovers);
    return r < 0 || candidate->patch.count == 0 ? r : patch_summarize(&candidate->patch, &candidate->summary, err);
}
