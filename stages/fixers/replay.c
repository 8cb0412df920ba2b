/* Tries the patches that mended a failure with this fingerprint before. They are judged as any other. */
#include "base/text.h"
#include "stages/common/repair_history.h"
#include "stages/fixers/fixer.h"
#include "stages/guard/guard.h"
#include "stages/prepare/transfer/transfer.h"
#include "stages/prepare/workspace.h"

typedef struct Choice {
    const json_t *record;
    const Trial *trial;
    const char *obstacle; /* Why the last one that could not be tried was not. */
} Choice;

static bool record_matches(const Attempt *attempt, const json_t *record) {
    const char *fingerprint = attempt->failure->fingerprint;
    return *fingerprint && text_equal(json_get_text(record, "fingerprint"), fingerprint);
}

static bool record_is_flagged(const json_t *record) {
    return json_array_size(json_object_get(record, "flags")) > 0;
}

static int record_read(Repo *repo, const json_t *record, Patch *ret_patch, Error *err) {
    CommitInfo base, head;

    if (json_object_get(record, "patch"))
        return patch_from_json(json_object_get(record, "patch"), ret_patch, err);
    int r = repo_commit(repo, json_get_label(record, "base"), &base, err);
    if (r >= 0)
        r = repo_commit(repo, json_get_label(record, "head"), &head, err);
    return r < 0 ? r : patch_between(repo, &base.id, &head.id, ret_patch, err);
}

static bool is_rejected(const Attempt *attempt, const Patch *patch) {
    PatchSummary summary;
    return patch_summarize(patch, &summary, IGNORE_ERROR("it is passed over")) < 0 ||
           json_has_string(attempt->rejected, summary.digest);
}

/* Fills the patch for this commit, or says why there is none to try. */
static const char *record_rebase(const Attempt *attempt, const json_t *record, Patch *ret_patch) {
    const Workspace *workspace = attempt->fork->workspace;
    Guard guard = {workspace->spec.project, workspace->prefix, attempt->fork->repo, &workspace->spec.commit};
    SCOPED(patch_release) Patch original = {0};
    SCOPED(memory_release) char *refusal = NULL;

    if (record_read(guard.repo, record, &original, IGNORE_ERROR("the verdict says so")) < 0)
        return "can no longer be read";
    if (patch_rebase(guard.repo, &original, guard.base, ret_patch, IGNORE_ERROR("the verdict says so")) < 0)
        return "conflicts with this commit";
    if (ret_patch->count == 0)
        return "is in this commit already";
    if (is_rejected(attempt, &original) || is_rejected(attempt, ret_patch))
        return "was rejected";
    return guard_refusal(&guard, ret_patch, &refusal, IGNORE_ERROR("it counts as refused")) < 0 || refusal
               ? "is refused by the guard"
               : NULL;
}

/* Keeps the first that passes, or else the first that applies: it may be the start of a chain. */
static int records_try(Attempt *attempt, bool flagged, size_t *tries, Choice *choice, Error *err) {
    FOR_EACH_ITEM (record, attempt->history->replays) {
        SCOPED(patch_release) Patch patch = {0};
        const Trial *trial = NULL;

        if (trial_passed(choice->trial) || *tries >= MEMORY_REPLAY_LIMIT || !record_matches(attempt, record) ||
            record_is_flagged(record) != flagged)
            continue;
        choice->obstacle = record_rebase(attempt, record, &patch);
        if (choice->obstacle)
            continue;
        ++*tries;
        int r = attempt_try(attempt, &patch, &trial, err);
        if (r < 0)
            return r;
        if (!choice->trial || trial_passed(trial))
            *choice = (Choice){record, trial, NULL};
    }
    return 0;
}

static int replay_run(Attempt *attempt, Error *err) {
    Choice choice = {0};
    size_t tries = 0;

    int r = records_try(attempt, false, &tries, &choice, err);
    if (r >= 0)
        r = records_try(attempt, true, &tries, &choice, err);
    if (r < 0)
        return r;
    if (!choice.trial) {
        verification_set(&attempt->end, VERDICT_EMPTY, "%s %s", choice.obstacle ? "the earlier patch" : "no patch",
                         choice.obstacle ?: "has mended this failure before");
        return 0;
    }
    /* What raised a flag may be out of sight by now, as a commit that lies further back than the guard looks. */
    for (unsigned flag = 1; flag <= FLAG_LAST; flag <<= 1)
        if (json_has_string(json_object_get(choice.record, "flags"), flag_name(flag)))
            attempt->flags |= flag;
    flag_set_merge(&attempt->raised, json_object_get(choice.record, "flag_reasons"));
    if (attempt->flags == FLAG_REVERT)
        json_set_text(attempt->details, "summary", "it repeats a patch that undid someone's change");
    json_object_set_new(attempt->details, "replayed",
                        json_pack("{s:O*, s:O*}", "fixer", json_object_get(choice.record, "fixer"), "incident",
                                  json_object_get(choice.record, "incident")));
    return transfer_commit(attempt->fork, &attempt->fork->workspace->spec.commit, &choice.trial->commit, err);
}

static bool replay_applies(const Attempt *attempt) {
    FOR_EACH_ITEM (record, attempt->history->replays)
        if (record_matches(attempt, record))
            return true;
    return false;
}

const Fixer fixer_replay = {.kind = {"replay", (const Option[]){{0}}}, .run = replay_run, .applies = replay_applies};
