#include "job/repair/race.h"

#include "base/log.h"
#include "base/quantity.h"
#include "base/text.h"
#include "git/remote/mirror.h"
#include "job/repair/merged.h"
#include "stages/guard/proposal.h"
#include "stages/promote/staleness.h"
#include "stages/race/fixer_plan.h"
#include "stages/race/recipe.h"

/* Signals come in any order and branches are rewritten, so the green commit nearest in the history is the best. Failing
 * that, one beside it still shows what changed. */
static const char *green_choose(Repo *repo, const ObjectId *commit, const json_t *greens) {
    const char *nearest = NULL, *beside = NULL;
    int64_t shortest = INT64_MAX, distance = 0;

    FOR_EACH_ITEM (item, greens) {
        CommitInfo green;
        if (repo_commit(repo, json_string_value(item), &green, IGNORE_ERROR("it may have been pruned")) < 0)
            continue;
        if (!history_holds(repo, commit, &green.id)) {
            if (!beside && !history_holds(repo, &green.id, commit))
                beside = json_string_value(item);
        } else if (repo_count(repo, &green.id, commit, &distance, IGNORE_ERROR("another is chosen")) >= 0 &&
                   distance < shortest) {
            shortest = distance;
            nearest = json_string_value(item);
        }
    }
    return nearest ?: beside;
}

RepairHistory race_history(Repo *repo, const Job *job) {
    RepairHistory history = repair_history_read(json_object_get(job->spec, "memory"));
    const char *remote = job->project->remote, *ref = json_get_label(job->spec, "ref");
    ObjectId commit = job_commit_id(job->spec, "sha"), tip;
    CommitInfo info;

    if (json_array_size(history.greens) == 0)
        return history;
    if (repo_commit(repo, commit.hex, &info, IGNORE_ERROR("it is fetched then")) < 0 &&
        mirror_fetch(repo, remote, ref, &tip, IGNORE_ERROR("race_locate() says why")) != -EHOSTUNREACH)
        (void) mirror_require(repo, remote, &commit, IGNORE_ERROR("race_locate() says why"));
    history.last_green = green_choose(repo, &commit, history.greens) ?: history.last_green;
    return history;
}

int race_locate(Repo *repo, const Job *job, const Checkout *checkout, RacePlace *ret_place, Error *err) {
    const char *remote = job->project->remote, *branch = job->project->ref;
    const char *ref = json_get_text(job->spec, "ref"), *sha = json_get_label(job->spec, "sha");
    WorkspaceSpec *spec = &ret_place->spec;
    ObjectId tip;

    *spec = (WorkspaceSpec){job->state, repo, job_commit_id(job->spec, "sha"), ref, .checkout = checkout};
    if (strlen(sha) != sizeof tip.hex - 1 || sha[strspn(sha, "0123456789abcdef")])
        return error_set(err, -ENOENT, "'%.64s' is not a full commit id", sha);
    int r = mirror_fetch(repo, remote, branch, &ret_place->trusted, err);
    if (r < 0)
        return r;
    /* The incident's ref may be gone by now: all that matters is that its commit can be had. */
    if (!text_empty(ref) && !text_equal(ref, branch) && !checkout)
        r = mirror_fetch(repo, remote, ref, &tip, err);
    if (r < 0 && r != -ENOENT)
        return r;
    *err = (Error){0};
    r = mirror_require(repo, remote, &spec->commit, err);
    if (r >= 0)
        r = recipe_resolve(job->project, repo, &ret_place->trusted, checkout ? checkout->prefix : "",
                           &ret_place->project, err);
    spec->project = ret_place->project;
    return r < 0 ? r : merged_enter(job, spec, err);
}

void race_place_release(RacePlace *place) {
    project_release(&place->project);
}

int race_keep_candidates(Repo *repo, const Job *job, const ObjectId *tested, RepairResult *result, Error *err) {
    int r = merged_carry(repo, job, tested, result, err);

    FOR_EACH_CANDIDATE (candidate, &result->candidates)
        if (r >= 0 && *candidate->commit.hex)
            r = mirror_keep(repo, json_get_int(job->spec, "incident"), &candidate->commit, err);
    return r;
}

/* The pin keeps the failing state for `darn shell`, whatever becomes of its branch. */
static void commit_keep(Repo *repo, const Job *job, RepairResult *result) {
    WorkspaceSpec spec = {.repo = repo,
                          .commit = job_commit_id(job->spec, "sha"),
                          .ref = json_get_text(job->spec, "ref"),
                          .project = job->project};
    CommitInfo info;

    if (repo_commit(repo, spec.commit.hex, &info, IGNORE_ERROR("the outcome says why")) < 0)
        return;
    if (result->outcome != REPAIR_GREEN)
        (void) LOG_FAILURE("keeping the failing commit", mirror_keep, repo, json_get_int(job->spec, "incident"),
                           &info.id);
    result->origin = json_get_text(job->spec, "checkout") ? ORIGIN_TRUSTED : origin_of(&spec);
}

void race_complete(Repo *repo, const Job *job, RepairResult *result) {
    SCOPED(json_release) json_t *subject = json_deep_copy(json_object_get(job->spec, "subject"));
    const Candidate *winner = repair_result_winner(result);
    const char *ref = json_get_label(job->spec, "ref");
    json_t *measure = NULL;
    ObjectId tip;

    commit_keep(repo, job, result);
    if (!subject)
        return;
    if (winner) {
        json_object_set_new(subject, "files", patch_paths_json(&winner->patch));
        json_set_int(subject, "since", (int64_t) realtime_usec());
    }
    /* Without a fix to land, the tip that the repair fetched is recent enough. */
    int r = winner ? mirror_fetch(repo, job->project->remote, ref, &tip, IGNORE_ERROR("the gate asks again"))
                   : mirror_tip(repo, ref, &tip, IGNORE_ERROR("the ref may be gone"));
    if (r >= 0 && staleness_measure(repo, job->project, subject, &tip, &measure, IGNORE_ERROR("it is optional")) >= 0)
        result->measure = repair_result_keep(result, measure);
}

static int incident_repair(Repo *repo, const Job *job, RepairResult *result, Error *err) {
    const char *directory = json_get_text(job->spec, "checkout");
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(race_place_release) RacePlace place = {0};
    const WorkspaceSpec *spec = &place.spec;
    RepairOptions options = {race_history(repo, job), json_object_get(job->spec, "rejected"),
                             json_get_bool(job->spec, "expect_green"), json_object_get(job->spec, "submission")};

    int r = directory ? checkout_open(directory, &checkout, err) : 0;
    if (r < 0 || (r = race_locate(repo, job, directory ? &checkout : NULL, &place, err)) < 0)
        return r;
    /* Else a commit that nobody reviewed could ride along beneath the patch. */
    if (json_get_bool(options.submission, "is_change") && origin_of(spec) == ORIGIN_UNTRUSTED)
        return error_set(err, -ENOENT, "the remote's %s does not hold the base %.12s", spec->ref, spec->commit.hex);
    result->environment = json_string_value(repair_result_keep(result, staleness_environment(place.project)));
    r = repair_run(spec, &options, result, err);
    FOR_EACH_CANDIDATE (candidate, &result->candidates)
        candidate->makers = makers_of(place.project, &options.history, candidate);
    return r < 0 ? r : race_keep_candidates(repo, job, &spec->commit, result, err);
}

int job_race(const Job *job, json_t *result, Error *err) {
    SCOPED(repair_result_release) RepairResult repair = {0};
    SCOPED(repo_release) Repo *repo = NULL;
    Error cause = {0};

    if (!text_is_name(job->project->name))
        return error_set(err, -EINVAL, "the job names no project");
    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;
    if (incident_repair(repo, job, &repair, &cause) < 0)
        repair_give_up(&repair, cause.message);
    race_complete(repo, job, &repair);
    return repair_result_write(&repair, result, err);
}
