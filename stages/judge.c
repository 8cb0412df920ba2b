#include "stages/judge.h"

#include "stages/culprit/undo.h"
#include "stages/doubts/hearing.h"
#include "stages/doubts/match.h"
#include "stages/pins.h"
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

static const char rejection[] = "this patch was rejected before";

static bool was_rejected(const Judge *judge, const Patch *patch) {
    PatchSummary summary;

    return json_array_size(judge->rejected) > 0 && patch_summarize(patch, &summary, &(Error){0}) >= 0 &&
           json_has_string(judge->rejected, summary.digest);
}

static bool is_other(const void *one, const PatchFile *file) {
    return file != one;
}

/* What it adds may be just what the rejected patch lacked, or mere padding. */
static void rejection_doubt(const Judge *judge, const Patch *patch, Doubts *doubts) {
    if (json_array_size(judge->rejected) == 0 || patch->count < 2)
        return;
    for (size_t i = 0; i < patch->count && i < GUARD_FILE_LIMIT; i++) {
        SCOPED(patch_release) Patch others = {0};
        if (patch->count <= PADDED_FILE_LIMIT)
            patch_select(patch, is_other, &patch->files[i], &others);
        if (was_rejected(judge, &(Patch){&patch->files[i], 1}) || (others.count > 1 && was_rejected(judge, &others)))
            doubts_add(doubts, FLAG_GUESS, NULL, "part of it is a patch that was rejected before");
    }
}

static int flags_raise(const Hearing *hearing, const Proposal *proposal, Error *err) {
    const Judge *judge = hearing->judge;
    Candidate *candidate = hearing->candidate;
    SCOPED(doubts_release) Doubts doubts = {0};

    for (size_t i = 0; i < candidate->patch.count; i++)
        hearing_doubts(hearing, &candidate->patch.files[i], &doubts);
    lost_tests_doubt(&judge->failure->evidence.tests, &hearing->trial->evidence.tests, &doubts);
    revert_doubt(hearing, &doubts);
    doubts_merge(&doubts, judge->reasons);
    const TestCase *known = known_find_changed(judge->guard.project, &hearing->trial->evidence.tests);
    if (known)
        doubts_add(&doubts, FLAG_GUESS, NULL, "the known failure '%.200s' now fails for another reason: %.200s",
                   known->id, known->cause ?: known->message);
    if (hearing->trial->evidence.until_committed)
        doubts_add(&doubts, FLAG_GUESS, NULL, "until the patch is committed, %.300s",
                   hearing->trial->evidence.until_committed);
    rejection_doubt(judge, &candidate->patch, &doubts);
    doubts_merge(&doubts, proposal->doubts.reasons);
    int r = doubts.flags & FLAG_REVERT
                ? 0
                : guesses_doubt(&judge->guard, &candidate->patch, &judge->failure->evidence.log, &doubts, err);
    if (r >= 0)
        r = pins_doubt(judge, candidate, &doubts, err);
    for (unsigned flag = 1; flag <= FLAG_LAST; flag <<= 1)
        if (judge->flags & flag & ~doubts.flags)
            doubts_add(&doubts, flag, NULL, "its fixer, or the earlier patch that it repeats, gave it this flag");
    if (r >= 0 && !(doubts.flags & ~FLAG_GUESS))
        r = hearing_recall_tests(hearing, &doubts, err);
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

static int verdict_reach(Hearing *hearing, Proposal *proposal, Error *err) {
    Candidate *candidate = hearing->candidate;
    const Trial *trial = NULL;

    int r = proposal->refusal || hearing->judge->keeps_output ? 0 : hearing_set_output_aside(hearing, proposal, err);
    if (r >= 0 && !proposal->refusal && proposal->oversize.count > 0)
        proposal->refusal = xformat("'%.300s' is too large", proposal->oversize.items[0]);
    if (r >= 0 && !proposal->refusal && was_rejected(hearing->judge, &proposal->patch))
        proposal->refusal = xstrdup(rejection);
    if (r >= 0 && !proposal->refusal)
        r = hearing_try(hearing, &proposal->patch, &trial, &proposal->refusal, err);
    hearing_adopt(hearing, &proposal->patch, trial);
    /* The checkout's line ends may be just what the check objects to. */
    if (r >= 0 && !proposal->refusal && (!trial || trial->verification.verdict == VERDICT_FAILED)) {
        const Trial *written = NULL;
        r = hearing_try(hearing, &proposal->as_written, &written, NULL, err);
        if (r >= 0 && written && written->verification.verdict == VERDICT_PASSED)
            hearing_adopt(hearing, &proposal->as_written, trial = written);
    }
    if (r < 0)
        return r;
    if (proposal->refusal) {
        verification_set(&candidate->verification, VERDICT_REFUSED, "%s", proposal->refusal);
        return 0;
    }
    if (!trial)
        candidate->verification.verdict = VERDICT_EMPTY;
    return hearing_restore_output(hearing, &proposal->litter, err);
}

static int doubts_settle(Hearing *hearing, const Proposal *proposal, Error *err) {
    const Judge *judge = hearing->judge;
    Candidate *candidate = hearing->candidate;
    bool tries_parts = !json_get_bool(candidate->fixer, "whole");

    /* It may have gained the check's output since it was first compared. */
    if (was_rejected(judge, &candidate->patch)) {
        verification_set(&candidate->verification, VERDICT_REFUSED, "%s", rejection);
        return 0;
    }
    reach_find(&judge->guard, &hearing->reach);
    int r = hearing_reformat(hearing, err);
    if (r >= 0 && tries_parts)
        r = hearing_clear_new_tests(hearing, err);
    if (r >= 0)
        r = flags_raise(hearing, proposal, err);
    if (r >= 0 && tries_parts && candidate->flags && judge->out_partial)
        r = hearing_find_partial(hearing, judge->out_partial, err);
    return r;
}

int judge_proposal(const Judge *judge, Proposal *proposal, Candidate *candidate, Error *err) {
    SCOPED(hearing_release) Hearing hearing = {.judge = judge, .candidate = candidate};

    int r = verdict_reach(&hearing, proposal, err);
    if (r >= 0 && candidate->verification.verdict == VERDICT_PASSED)
        r = doubts_settle(&hearing, proposal, err);
    if (r < 0 || candidate->patch.count == 0)
        return r;
    FOR_EACH_STRING (path, &proposal->dropped)
        if (!patch_find(&candidate->patch, path) && candidate->dropped.count < GUARD_FILE_LIMIT)
            strings_add(&candidate->dropped, path);
    strings_sort(&candidate->dropped);
    return patch_summarize(&candidate->patch, &candidate->summary, err);
}
