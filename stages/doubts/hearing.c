#include "stages/doubts/hearing.h"

void hearing_release(Hearing *hearing) {
    reach_release(&hearing->reach);
    strings_release(&hearing->leftovers);
    strings_release(&hearing->new_tests);
    strings_release(&hearing->outputs);
    patch_release(&hearing->formatted);
}

int hearing_try(const Hearing *hearing, const Patch *patch, const Trial **ret_trial, char **ret_refusal, Error *err) {
    const Judge *judge = hearing->judge;
    SCOPED(memory_release) char *refusal = NULL;

    *ret_trial = NULL;
    if (patch->count == 0)
        return 0;
    int r = guard_refusal(&judge->guard, patch, &refusal, err);
    if (r < 0)
        return r;
    if (!refusal)
        return trials_run(judge->trials, judge->guard.repo, patch, candidate_name(hearing->candidate), ret_trial, err);
    if (ret_refusal)
        *ret_refusal = MOVE(refusal);
    return 0;
}

void hearing_adopt(Hearing *hearing, Patch *patch, const Trial *trial) {
    Candidate *candidate = hearing->candidate;

    patch_release(&candidate->patch);
    candidate->patch = *patch;
    *patch = (Patch){0};
    hearing->trial = trial;
    if (trial) {
        candidate->verification = trial->verification;
        candidate->commit = trial->commit;
        candidate->tree = trial->tree;
    }
}

static bool is_formatting_only(const Hearing *hearing, const PatchFile *file) {
    const Judge *judge = hearing->judge;
    const PatchFile *formatted = patch_find(&hearing->formatted, file->path);
    SCOPED(doubts_release) Doubts rest = {0};

    if (file->before.mode != file->after.mode)
        return false;
    if (judge->only_formats || (judge->formatted && strings_search(judge->formatted, file->path)))
        return true;
    if (!formatted || entry_equal(&formatted->after, &file->after))
        return formatted;
    doubts_find(&judge->guard, &hearing->reach, &(PatchFile){file->path, formatted->after, file->after}, &rest);
    return !rest.flags;
}

void hearing_doubts(const Hearing *hearing, const PatchFile *file, Doubts *doubts) {
    if (strings_contain(&hearing->outputs, file->path))
        doubts_add(doubts, FLAG_GUESS, file->path, "it adds '%.200s', which the check makes too and passes without",
                   file->path);
    if (is_formatting_only(hearing, file) || strings_contain(&hearing->new_tests, file->path))
        return;
    if (strings_search(&hearing->leftovers, file->path))
        doubts_add(doubts, FLAG_CHANGES_CHECK, file->path,
                   "it needs '%.200s', which the failing check left behind and the passing one does not make",
                   file->path);
    doubts_find(&hearing->judge->guard, &hearing->reach, file, doubts);
}

unsigned hearing_flags(const Hearing *hearing, const PatchFile *file) {
    SCOPED(doubts_release) Doubts doubts = {0};

    hearing_doubts(hearing, file, &doubts);
    return doubts.flags;
}

bool trial_loses_tests(const Trial *trial, const TestResults *before) {
    SCOPED(doubts_release) Doubts doubts = {0};

    lost_tests_doubt(before, &trial->evidence.tests, &doubts);
    return doubts.flags;
}
