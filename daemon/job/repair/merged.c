#include "job/repair/merged.h"

#include "base/text.h"
#include "git/remote/mirror.h"
#include "git/trial_merge.h"
#include "job/promote/promote.h"
#include "stages/common/job_events.h"
#include "stages/promote/recheck.h"
#include "stages/verify/verify.h"

int merged_commit(Repo *repo, const Job *job, const ObjectId *commit, ObjectId *ret_tested, Error *err) {
    ObjectId base = job_commit_id(job->spec, "merged"), head = *commit;

    *ret_tested = head;
    if (!*base.hex)
        return 0;
    int r = mirror_require(repo, job->project->remote, &base, err);
    return r < 0 ? r : trial_merge(repo, &head, &base, ret_tested, err);
}

int merged_enter(Repo *repo, const Job *job, Project **project, ObjectId *commit, Error *err) {
    ObjectId head = *commit;

    int r = merged_commit(repo, job, &head, commit, err);
    if (r == PATCH_CONFLICT) {
        job_note("Testing the pull without its base: %s.", err->message);
        *err = (Error){0};
        return 0;
    }
    if (r < 0 || text_equal(head.hex, commit->hex))
        return r;
    job_note("Testing %.12s merged with %.12s, as CI did.", head.hex, json_get_label(job->spec, "merged"));
    project_update(project, json_pack("{s:{s:s, s:s}}", "merge", "commit", commit->hex, "head", head.hex));
    return 0;
}

static int candidate_rewrite(json_t *candidate, const Patch *patch, const ObjectId *commit, Error *err) {
    SCOPED(buffer_release) Buffer diff = {0};
    PatchSummary summary;

    int r = patch_summarize(patch, &summary, err);
    if (r >= 0)
        r = patch_format(patch, &diff, err);
    if (r < 0)
        return r;
    json_set_text(candidate, "commit", commit->hex);
    json_set_text(candidate, "digest", summary.digest);
    json_object_set_new(candidate, "patch", json_textn(buffer_text(&diff), diff.size));
    json_object_set_new(candidate, "patch_bytes", json_bytes(buffer_text(&diff), diff.size));
    return 0;
}

static int candidate_carry(Repo *repo, const Job *job, const ObjectId *tested, const ObjectId *head, json_t *candidate,
                           Error *err) {
    SCOPED(patch_release) Patch verified = {0}, patch = {0};
    ObjectId commit, again;
    CommitInfo fix, merge;

    int r = repo_commit(repo, json_get_label(candidate, "commit"), &fix, err);
    if (r >= 0)
        r = patch_between(repo, tested, &fix.id, &verified, err);
    if (r >= 0)
        r = patch_rebase(repo, &verified, head, &patch, err);
    if (r >= 0)
        r = patch_commit(repo, head, &patch, fix.subject, &commit, err);
    if (r >= 0)
        r = merged_commit(repo, job, &commit, &again, err);
    if (r >= 0)
        r = repo_commit(repo, again.hex, &merge, err);
    if (r < 0)
        return r;
    return text_equal(merge.tree.hex, fix.tree.hex) ? candidate_rewrite(candidate, &patch, &commit, err)
                                                    : PATCH_CONFLICT;
}

static void candidate_fail(json_t *candidates, json_t *failed) {
    int64_t rank = json_get_int(failed, "rank");

    json_set_text(failed, "commit", NULL);
    if (rank == 0)
        return;
    FOR_EACH_ITEM (other, candidates)
        if (json_get_int(other, "rank") > rank)
            json_set_int(other, "rank", json_get_int(other, "rank") - 1);
    json_set_text(failed, "rank", NULL);
    json_set_text(failed, "verdict", "failed");
    json_set_text(failed, "reason", "it mends the merge, but changes what only the base has: merge the base first");
}

static void outcome_revise(json_t *result, const json_t *former_winner) {
    const json_t *winner = NULL;

    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates"))
        if (json_get_int(candidate, "rank") == 1)
            winner = candidate;
    bool flagged = json_array_size(json_object_get(winner, "flags")) > 0;
    json_set_text(result, "winner", json_get_text(winner, "fixer"));
    json_set_text(result, "outcome", !winner ? "unfixed" : flagged ? "needs-review" : "fixed");
    if (!winner)
        json_object_set_new(result, "reason",
                            json_sprintf("the fix by %s does not fit the pull: %s",
                                         json_get_label(former_winner, "fixer"),
                                         json_get_label(former_winner, "reason")));
}

int merged_carry(Repo *repo, const Job *job, const ObjectId *tested, const ObjectId *head, json_t *result, Error *err) {
    json_t *candidates = json_object_get(result, "candidates");

    FOR_EACH_ITEM (candidate, candidates) {
        if (text_equal(tested->hex, head->hex) || !json_get_text(candidate, "commit"))
            continue;
        int r = candidate_carry(repo, job, tested, head, candidate, err);
        if (r >= 0)
            continue;
        if (r != PATCH_CONFLICT)
            return r;
        bool was_winner = json_get_int(candidate, "rank") == 1;
        *err = (Error){0};
        candidate_fail(candidates, candidate);
        if (was_winner)
            outcome_revise(result, candidate);
    }
    return 0;
}

int merged_verify_alone(const Job *job, const StageRun *run, StageResult *result, Error *err) {
    WorkspaceSpec workspace = {.state = run->state,
                               .repo = run->repo,
                               .commit = run->base,
                               .ref = json_get_text(run->incident, "ref"),
                               .project = run->project};
    SCOPED(recheck_release) Recheck recheck = {0};
    Verification verification;

    if (!*json_get_label(job->spec, "merged"))
        return 0;
    int r = recheck_open(&workspace, NULL, &recheck, err);
    if (r >= 0)
        r = verify_commit(recheck.workspace, &run->head, "verify alone", &verification, err);
    if (r < 0 || verification.verdict == VERDICT_PASSED)
        return r;
    return stage_end(result, STAGE_FAILED, "the fix passes only merged with the pull's base; without it, %s",
                     verification.reason);
}
