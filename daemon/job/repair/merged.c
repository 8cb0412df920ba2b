#include "job/repair/merged.h"

#include "base/text.h"
#include "git/patch.h"
#include "git/remote/mirror.h"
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

int merged_enter(const Job *job, WorkspaceSpec *spec, Error *err) {
    ObjectId head = spec->commit;

    int r = merged_commit(spec->repo, job, &head, &spec->commit, err);
    if (r == PATCH_CONFLICT) {
        job_note("Testing the pull without its base: %s.", err->message);
        *err = (Error){0};
        return 0;
    }
    if (r < 0 || text_equal(head.hex, spec->commit.hex))
        return r;
    job_note("Testing %.12s merged with %.12s, as CI did.", head.hex, json_get_label(job->spec, "merged"));
    spec->merge = (TestedMerge){spec->commit, head};
    return 0;
}

static int candidate_carry(Repo *repo, const Job *job, const ObjectId *tested, const ObjectId *head,
                           Candidate *candidate, Error *err) {
    SCOPED(patch_release) Patch verified = {0}, patch = {0};
    ObjectId commit, again;
    CommitInfo fix, merge;

    int r = repo_commit(repo, candidate->commit.hex, &fix, err);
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
    if (!text_equal(merge.tree.hex, fix.tree.hex))
        return PATCH_CONFLICT;
    candidate->commit = commit;
    candidate_take_patch(candidate, &patch);
    return patch_summarize(&candidate->patch, &candidate->summary, err);
}

static void candidate_fail(RepairResult *result, Candidate *failed) {
    size_t rank = failed->rank;

    failed->commit = (ObjectId){0};
    if (rank == 0)
        return;
    FOR_EACH_CANDIDATE (other, &result->candidates)
        other->rank -= other->rank > rank;
    failed->rank = 0;
    verification_set(&failed->verification, VERDICT_FAILED,
                     "it mends the merge, but changes what only the base has: merge the base first");

    const Candidate *winner = repair_result_winner(result);
    if (winner)
        result->outcome = repair_outcome_of(winner);
    else
        repair_result_set(result, REPAIR_UNFIXED, "the fix by %s does not fit the pull: %s", failed->name,
                          failed->verification.reason);
}

int merged_carry(Repo *repo, const Job *job, const ObjectId *tested, RepairResult *result, Error *err) {
    ObjectId head = job_commit_id(job->spec, "sha");

    FOR_EACH_CANDIDATE (candidate, &result->candidates) {
        if (text_equal(tested->hex, head.hex) || !*candidate->commit.hex)
            continue;
        int r = candidate_carry(repo, job, tested, &head, candidate, err);
        if (r == PATCH_CONFLICT) {
            *err = (Error){0};
            candidate_fail(result, candidate);
        } else if (r < 0) {
            return r;
        }
    }
    return 0;
}

int merged_verify_alone(const Job *job, const StageRun *run, StageResult *result, Error *err) {
    WorkspaceSpec workspace = {.state = run->state,
                               .repo = run->repo,
                               .commit = run->base,
                               .ref = json_get_text(run->incident, "ref"),
                               .project = run->project,
                               .baseline = run->baseline};
    SCOPED(recheck_release) Recheck recheck = {0};
    Verification verification;

    if (!*json_get_label(job->spec, "merged"))
        return 0;
    int r = recheck_open(&workspace, NULL, &recheck, err);
    if (r >= 0)
        r = recheck_prove(&recheck, &run->head, "verify alone", &verification, err);
    if (r < 0 || verification.verdict == VERDICT_PASSED)
        return r;
    return stage_end(result, STAGE_FAILED, "the fix passes only merged with the pull's base; without it, %s",
                     verification.reason);
}
