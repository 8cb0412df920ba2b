#include "job/repair/repair.h"

#include <inttypes.h>

#include "base/text.h"
#include "git/remote/mirror.h"
#include "job/job.h"
#include "job/promote/promote.h"
#include "job/repair/findings.h"
#include "job/repair/grouping.h"
#include "job/repair/merged.h"
#include "stages/common/git_credentials.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/guard/proposal.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"
#include "stages/promote/staleness.h"
#include "stages/race/makers.h"
#include "stages/race/race.h"
#include "stages/race/rank.h"
#include "stages/race/recipe.h"
#include "stages/race/submitted.h"

static void stage_enter(const char *name) {
    job_event("stage", json_pack("{s:s}", "name", name));
}

void repair_set_outcome(json_t *result, const char *outcome, const char *reason) {
    json_set_text(result, "outcome", outcome);
    json_set_text(result, "reason", reason);
    json_set_text(result, "winner", NULL);
    json_object_set_new(result, "candidates", json_array());
}

void repair_give_up(json_t *result, const Error *cause) {
    repair_set_outcome(result, "infra", cause->message);
    json_object_set_new(result, "usage", usage_total_json());
}

/* Whether the failure can be fixed is not known if a patch got no verdict, a fixer no sandbox, or no fixer worked. */
static const Candidate *untried_find(const Candidates *candidates) {
    size_t errors = 0;

    for (const Candidate *one = candidates->items; one < candidates->items + candidates->count; one++) {
        if (one->verification.verdict != VERDICT_ERROR)
            continue;
        if (one->patch.count > 0 || one->lacked_room)
            return one;
        errors++;
    }
    return errors == candidates->count ? candidates->items : NULL;
}

/* A model that a budget or its breaker held back comes first: a person can remedy that, and long reasons get cut. */
static void unfixed_set(json_t *result, const Candidates *candidates, const Failure *failure) {
    const char *withheld = NULL;

    for (size_t i = 0; i < candidates->count && !withheld; i++)
        withheld = json_get_text(candidates->items[i].details, "withheld");
    SCOPED(memory_release) char *lacks = left_out_text(json_object_get(result, "left_out"));
    SCOPED(memory_release)
    char *reason = xformat("%s%s%s%s", withheld ?: "", withheld ? "; " : "", failure->verification.reason, lacks);
    repair_set_outcome(result, "unfixed", reason);
}

int repair_conclude(Candidates *candidates, const Failure *failure, json_t *result, Patch *out_winner, Error *err) {
    const Candidate *winner = rank_candidates(candidates->items, candidates->count), *broken = untried_find(candidates);

    if (winner && winner->flags)
        repair_set_outcome(result, "needs-review", winner->verification.reason);
    else if (winner)
        repair_set_outcome(result, "fixed", "");
    else if (broken)
        repair_set_outcome(result, "infra", broken->verification.reason);
    else
        unfixed_set(result, candidates, failure);
    if (winner)
        json_set_text(result, "winner", candidate_name(winner));
    if (winner && out_winner)
        patch_select(&winner->patch, NULL, NULL, out_winner);

    for (size_t i = 0; i < candidates->count; i++) {
        json_t *candidate = NULL;
        int r = candidate_to_json(&candidates->items[i], &candidate, err);
        if (r < 0)
            return r;
        json_array_append_new(json_object_get(result, "candidates"), candidate);
    }
    return 0;
}

/* Dependencies may have changed since the warm base installed them, so it is not believed against expectation. */
static bool warm_is_in_doubt(const Workspace *workspace, const Failure *failure, const RepairOptions *options) {
    bool green = failure->reproduction == REPRODUCTION_GREEN;
    return options->expect_green ? !green && workspace->setup_reused : green && workspace->warm;
}

static int cold_retry(const WorkspaceSpec *spec, Workspace **workspace, Failure *failure, Error *err) {
    SCOPED(workspace_release) Workspace *warm = MOVE(*workspace);

    job_note("The check %s on the warm base, so the project is prepared again from nothing.",
             failure->reproduction == REPRODUCTION_GREEN ? "passes" : "fails");
    failure_release(failure);
    *failure = (Failure){0};
    int r = workspace_prepare_cold(spec, workspace, err);
    return r < 0 ? r : reproduce(*workspace, failure, err);
}

static int failure_establish(const WorkspaceSpec *spec, const RepairOptions *options, Workspace **workspace,
                             Failure *failure, json_t *result, Error *err) {
    int r = reproduce(*workspace, failure, err);
    if (r >= 0 && warm_is_in_doubt(*workspace, failure, options)) {
        bool was_green = failure->reproduction == REPRODUCTION_GREEN;
        r = cold_retry(spec, workspace, failure, err);
        bool drift = r >= 0 && was_green && failure->reproduction == REPRODUCED;
        json_object_set_new(result, "drift", json_boolean(drift));
        if (drift)
            job_note("It fails only when prepared afresh: a dependency has probably changed.");
    }
    if (r >= 0 && failure->reproduction == REPRODUCED)
        r = failure_baseline(*workspace, json_get_text(options->memory, "last_green"), failure, err);
    json_object_set_new(result, "warm", json_boolean(*workspace && (*workspace)->warm));
    findings_add_failure(result, failure);
    if (*workspace && spec->checkout && failure->verification.verdict != VERDICT_PASSED)
        json_object_set_new(result, "left_out", left_out_list(*workspace, buffer_text(&failure->evidence.log)));
    return r;
}

static void flaky_set(json_t *result, const Failure *failure) {
    SCOPED(memory_release) char *reason = xformat("a rerun passed after %s", failure->verification.reason);
    repair_set_outcome(result, "flaky", reason);
}

static int failure_mend(const Workspace *workspace, const Failure *failure, const RepairOptions *options,
                        json_t *result, Patch *out_winner, Error *err) {
    SCOPED(json_release) json_t *memory = json_copy((json_t *) options->memory) ?: json_object();
    SCOPED(trials_release) Trials *trials = trials_new(workspace);
    SCOPED(culprit_search_release)
    CulpritSearch *culprit_search = culprit_search_new(workspace, failure, memory, trials);
    SCOPED(candidates_release) Candidates candidates = {0};

    json_object_set(memory, "drift", json_object_get(result, "drift"));
    int r = race_run(&(RaceSpec){{workspace, failure, trials}, culprit_search, memory, options->rejected}, &candidates,
                     err);
    if (r >= 0 && trials_found_flaky(trials)) {
        flaky_set(result, failure);
        return 0;
    }
    if (r >= 0)
        r = repair_conclude(&candidates, failure, result, out_winner, err);
    if (r < 0)
        return r;
    findings_add_drift(result, json_object_get(memory, "green_versions") ?: workspace->earlier_versions);
    findings_add_culprit(result, culprit_search);
    return 0;
}

static int submission_judge(const Workspace *workspace, const Failure *failure, const RepairOptions *options,
                            json_t *result, Error *err) {
    SCOPED(trials_release) Trials *trials = trials_new(workspace);
    SCOPED(candidates_release) Candidates one = {xalloc(sizeof *one.items), 1};

    if (failure->reproduction == REPRODUCTION_GREEN && !json_get_bool(options->submission, "is_change")) {
        repair_set_outcome(result, "green", "the check now passes without it");
        return 0;
    }
    stage_enter("verify");
    int r = submitted_judge(&(FailingState){workspace, failure, trials}, options->submission, options->rejected,
                            json_get_text(options->memory, "last_green"), one.items, err);
    if (r >= 0 && trials_found_flaky(trials)) {
        flaky_set(result, failure);
        return 0;
    }
    return r < 0 ? r : repair_conclude(&one, failure, result, NULL, err);
}

static int steps_run(const WorkspaceSpec *spec, const RepairOptions *options, json_t *result, Patch *out_winner,
                     Error *err) {
    SCOPED(failure_release) Failure failure = {0};
    SCOPED(workspace_release) Workspace *workspace = NULL;

    stage_enter("prepare");
    int r = workspace_prepare(spec, &workspace, err);
    if (r < 0)
        return r;

    stage_enter("reproduce");
    json_object_set_new(result, "drift", json_false());
    r = failure_establish(spec, options, &workspace, &failure, result, err);
    if (r < 0)
        return r;
    if (failure.reproduction == REPRODUCTION_FLAKY) {
        flaky_set(result, &failure);
        return 0;
    }
    if (options->submission)
        return submission_judge(workspace, &failure, options, result, err);
    json_object_set_new(result, "versions", versions_installed(workspace));
    if (failure.reproduction == REPRODUCTION_GREEN) {
        repair_set_outcome(result, "green",
                           failure.known.count > 0 ? "only known failures remain" : "the check passes");
        return 0;
    }
    job_note("Failed 3 times out of 3: %s", failure.verification.reason);

    int64_t group = grouping_find(spec, options->memory, failure.fingerprint);
    ObjectId tip = {0};
    if (group || grouping_probe(workspace, &failure, options->memory, &tip)) {
        repair_set_outcome(result, "grouped", "its base branch has the same failure");
        json_set_int(result, "group", group);
        json_set_text(result, "group_sha", tip.hex);
        return 0;
    }
    stage_enter("sandbox");
    return failure_mend(workspace, &failure, options, result, out_winner, err);
}

int repair_run(const WorkspaceSpec *spec, const RepairOptions *options, json_t *result, Patch *out_winner, Error *err) {
    Error cause = {0};

    if (steps_run(spec, options, result, out_winner, &cause) < 0)
        repair_give_up(result, &cause);
    json_object_set_new(result, "usage", usage_total_json());
    return interrupt_check(err);
}

/* The incident's ref may be gone by now: all that matters is that its commit can be had. */
static int commit_fetch(Repo *repo, const Job *job, ObjectId *ret_trusted, ObjectId *ret_commit, Error *err) {
    const Project *project = job->project;
    const char *remote = project->remote, *branch = project->ref;
    const char *ref = json_get_label(job->spec, "ref"), *sha = json_get_label(job->spec, "sha");
    ObjectId tip;

    if (strlen(sha) != sizeof ret_commit->hex - 1 || sha[strspn(sha, "0123456789abcdef")])
        return error_set(err, -ENOENT, "'%.64s' is not a full commit id", sha);
    memcpy(ret_commit->hex, sha, sizeof ret_commit->hex);

    int r = mirror_fetch(repo, remote, branch, ret_trusted, err);
    if (r < 0)
        return r;
    if (*ref && !text_equal(ref, branch) && !json_get_text(job->spec, "checkout"))
        r = mirror_fetch(repo, remote, ref, &tip, err);
    if (r < 0 && r != -ENOENT)
        return r;
    *err = (Error){0};
    return mirror_require(repo, remote, ret_commit, err);
}

int repair_pin(Repo *repo, int64_t incident, const ObjectId *commit, Error *err) {
    SCOPED(memory_release) char *ref = xformat("refs/darn/candidates/%" PRId64 "/%s", incident, commit->hex);
    return repo_pin(repo, ref, commit, err);
}

int repair_pin_candidates(Repo *repo, int64_t incident, const json_t *result, Error *err) {
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates")) {
        ObjectId commit = job_commit_id(candidate, "commit");
        int r = *commit.hex ? repair_pin(repo, incident, &commit, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int repair_locate(Repo *repo, const Job *job, const char *prefix, Project **ret_project, ObjectId *ret_trusted,
                  ObjectId *ret_commit, Error *err) {
    int r = commit_fetch(repo, job, ret_trusted, ret_commit, err);
    if (r >= 0)
        r = recipe_resolve(job->project, repo, ret_trusted, prefix, ret_project, err);
    return r < 0 ? r : merged_enter(repo, job, ret_project, ret_commit, err);
}

static int incident_repair(const Job *job, json_t *result, Error *err) {
    const Project *configured = job->project;
    const char *state = job->state, *directory = json_get_text(job->spec, "checkout");
    SCOPED(memory_release) char *mirror = mirror_path(state, configured->name);
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(project_release) Project *project = NULL;
    ObjectId head = job_commit_id(job->spec, "sha"), trusted, commit;

    int r = repo_open(mirror, &repo, err);
    if (r < 0)
        return r;
    git_credentials_grant(repo, configured);
    if (directory)
        r = checkout_open(directory, &checkout, err);
    if (r >= 0)
        r = repair_locate(repo, job, directory ? checkout.prefix : "", &project, &trusted, &commit, err);
    if (r < 0)
        return r;

    WorkspaceSpec workspace = {
        state, repo, commit, json_get_text(job->spec, "ref"), project, directory ? &checkout : NULL};
    RepairOptions options = {json_object_get(job->spec, "rejected"), json_object_get(job->spec, "memory"),
                             json_get_bool(job->spec, "expect_green"), json_object_get(job->spec, "submission")};
    /* Else a commit that nobody reviewed could ride along beneath the patch. */
    if (json_get_bool(options.submission, "is_change") && origin_of(&workspace) == ORIGIN_UNTRUSTED)
        return error_set(err, -ENOENT, "the remote's %s does not hold the base %.12s", workspace.ref, commit.hex);
    json_object_set_new(result, "environment", staleness_environment(project));
    r = repair_run(&workspace, &options, result, NULL, err);
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates"))
        json_object_set_new(candidate, "makers", makers_of(project, options.memory, candidate));
    if (r >= 0)
        r = merged_carry(repo, job, &commit, &head, result, err);
    return r < 0 ? r : repair_pin_candidates(repo, json_get_int(job->spec, "incident"), result, err);
}

int job_repair(const Job *job, json_t *result, Error *err) {
    Error cause = {0};

    if (!text_is_name(job->project->name))
        return error_set(err, -EINVAL, "the job names no project");
    if (incident_repair(job, result, &cause) < 0)
        repair_give_up(result, &cause);
    return 0;
}
