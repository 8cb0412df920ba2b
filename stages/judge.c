#include "stages/judge.h"

#include "stages/culprit/undo.h"
#include "stages/doubts/hearing.h"
#include "stages/doubts/match.h"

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
        int r = hearing_try(hearing, &tried, &trial, NULL, err);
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
        if (!strings_search(written, path))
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
    int r = hearing_try(hearing, &whole, &trial, NULL, err);
    if (!trial_passed(trial))
        return r;
    for (size_t i = 0; i < litter->count; i++)
        if (!strings_search(&trial->evidence.written, litter->files[i].path))
            strings_add(&hearing->leftovers, litter->files[i].path);
    hearing->has_output = true;
    hearing_adopt(hearing, &whole, trial);
    return 0;
}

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

static void revert_doubt(const Hearing *hearing, Doubts *doubts) {
    const Judge *judge = hearing->judge;
    SCOPED(patch_release) Patch edits = {0};
    Undoing undoing;

    if (!judge->only_formats)
        patch_select(&hearing->candidate->patch, goes_beyond_imports, NULL, &edits);
    if (edits.count > 0 && patch_undoes_commit(judge->guard.repo, judge->guard.base, &edits, &undoing) &&
        (undoing.loses_work || judge->flags & FLAG_REVERT))
        doubts_add(doubts, FLAG_REVERT, NULL, "it undoes %s of commit %.10s, '%s'", undoing.whole ? "all" : "part",
                   undoing.commit.id.hex, undoing.commit.subject);
    else if (judge->flags & FLAG_REVERT)
        doubts_add(doubts, FLAG_REVERT, NULL, "it undoes all or part of someone's change");
}

static int flags_raise(const Hearing *hearing, Error *err) {
    const Judge *judge = hearing->judge;
    Candidate *candidate = hearing->candidate;
    SCOPED(doubts_release) Doubts doubts = {0};

    for (size_t i = 0; i < candidate->patch.count; i++)
        hearing_doubts(hearing, &candidate->patch.files[i], &doubts);
    lost_tests_doubt(&judge->failure->evidence.tests, &hearing->trial->evidence.tests, &doubts);
    revert_doubt(hearing, &doubts);
    doubts_merge(&doubts, judge->reasons);
    for (unsigned flag = 1; flag <= FLAG_LAST; flag <<= 1)
        if (judge->flags & flag & ~doubts.flags)
            doubts_add(&doubts, flag, NULL, "its fixer, or the earlier patch that it repeats, gave it this flag");
    int r = doubts.flags ? 0 : hearing_recall_tests(hearing, &doubts, err);
    if (r < 0)
        return r;
    candidate->flags = doubts.flags;
    if (doubts.flags)
        verification_set(&candidate->verification, VERDICT_PASSED, "%s",
                         json_get_label(json_array_get(doubts.reasons, 0), "reason"));
    json_release(&candidate->flag_reasons);
    candidate->flag_reasons = MOVE(doubts.reasons);
    return 0;
}

static const char rejection[] = "this patch was rejected before";

static bool was_rejected(const Judge *judge, const Patch *patch) {
    PatchSummary summary;

    return json_array_size(judge->rejected) > 0 && patch_summarize(patch, &summary, &(Error){0}) >= 0 &&
           json_has_string(judge->rejected, summary.digest);
}

static int verdict_reach(Hearing *hearing, Proposal *proposal, Error *err) {
    Candidate *candidate = hearing->candidate;
    const Trial *trial = NULL;

    int r = proposal->refusal || hearing->judge->keeps_output ? 0 : build_output_drop(hearing, proposal, err);
    if (r >= 0 && !proposal->refusal && proposal->oversize.count > 0)
        proposal->refusal = xformat("'%.300s' is too large", proposal->oversize.items[0]);
    if (r >= 0 && !proposal->refusal && was_rejected(hearing->judge, &proposal->patch))
        proposal->refusal = xstrdup(rejection);
    if (r >= 0 && !proposal->refusal)
        r = hearing_try(hearing, &proposal->patch, &trial, &proposal->refusal, err);
    hearing_adopt(hearing, &proposal->patch, trial);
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

static int doubts_settle(Hearing *hearing, Error *err) {
    reach_find(&hearing->judge->guard, &hearing->reach);
    int r = hearing_reformat(hearing, err);
    if (r >= 0)
        r = hearing_trim(hearing, err);
    if (r < 0)
        return r;
    /* What a person turned down was a trimmed patch, too. */
    if (!was_rejected(hearing->judge, &hearing->candidate->patch))
        return flags_raise(hearing, err);
    verification_set(&hearing->candidate->verification, VERDICT_REFUSED, "%s", rejection);
    return 0;
}

int judge_proposal(const Judge *judge, Proposal *proposal, Candidate *candidate, Error *err) {
    SCOPED(hearing_release) Hearing hearing = {.judge = judge, .candidate = candidate};

    int r = verdict_reach(&hearing, proposal, err);
    if (r >= 0 && candidate->verification.verdict == VERDICT_PASSED)
        r = doubts_settle(&hearing, err);
    return r < 0 || candidate->patch.count == 0 ? r : patch_summarize(&candidate->patch, &candidate->summary, err);
}
