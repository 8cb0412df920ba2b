/* Jobs that read the mirror and keep it current. */
#include <stdio.h>

#include "base/quantity.h"
#include "base/text.h"
#include "git/content/normal.h"
#include "git/patch.h"
#include "git/remote/mirror.h"
#include "job/job.h"
#include "job/promote/promote.h"
#include "stages/common/git_credentials.h"
#include "stages/prepare/origin.h"
#include "stages/promote/landing.h"
#include "stages/promote/staleness.h"

int job_mirror(const Job *job, Repo **ret_repo, Error *err) {
    const char *project = job->project->name;
    SCOPED(memory_release) char *path = mirror_path(job->state, project);

    int r = repo_open(path, ret_repo, err);
    if (r >= 0)
        git_credentials_grant(*ret_repo, job->project);
    return r;
}

ObjectId job_commit_id(const json_t *object, const char *key) {
    ObjectId id;
    snprintf(id.hex, sizeof id.hex, "%s", json_get_label(object, key));
    return id;
}

static json_t *ref_fetch(Repo *repo, const Job *job, const char *ref, json_t *measures) {
    const Project *project = job->project;
    Error err = {0};
    ObjectId tip;

    int r = mirror_fetch(repo, project->remote, ref, &tip, &err);
    if (r < 0)
        return json_pack("{s:o, s:b}", "error", json_text(err.message), "missing", r == -ENOENT);

    FOR_EACH_ITEM (subject, json_object_get(job->spec, "subjects")) {
        json_t *measure = NULL;
        /* An incident whose commit is unknown has nothing to measure, and its own job says so. */
        if (text_equal(json_get_text(subject, "ref"), ref) &&
            landing_measure(repo, project, subject, &tip, &(Landing){0}, &measure, &(Error){0}) >= 0)
            json_array_append_new(measures, json_pack("{s:O, s:o}", "subject", subject, "measure", measure));
    }
    return json_pack("{s:s}", "tip", tip.hex);
}

int job_fetch(const Job *job, json_t *result, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;
    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;

    json_t *tips = json_object(), *measures = json_array();
    json_object_set_new(result, "tips", tips);
    json_object_set_new(result, "measures", measures);
    FOR_EACH_ITEM (ref, json_object_get(job->spec, "refs"))
        json_object_set_new(tips, json_string_value(ref), ref_fetch(repo, job, json_string_value(ref), measures));
    return 0;
}

static const json_t *best_candidate(const json_t *result) {
    FOR_EACH_ITEM (candidate, json_object_get(result, "candidates"))
        if (json_get_int(candidate, "rank") == 1)
            return candidate;
    return NULL;
}

/* Signals come in any order and branches are rewritten, so the green commit nearest in the history is the best. Failing
 * that, one beside it still shows what changed. */
static const char *green_choose(Repo *repo, const ObjectId *commit, const json_t *greens) {
    const char *nearest = NULL, *beside = NULL;
    int64_t shortest = INT64_MAX, distance = 0;

    FOR_EACH_ITEM (item, greens) {
        CommitInfo green;
        if (repo_commit(repo, json_string_value(item), &green, &(Error){0}) < 0)
            continue;
        if (!history_holds(repo, commit, &green.id)) {
            if (!beside && !history_holds(repo, &green.id, commit))
                beside = json_string_value(item);
        } else if (repo_count(repo, &green.id, commit, &distance, &(Error){0}) >= 0 && distance < shortest) {
            shortest = distance;
            nearest = json_string_value(item);
        }
    }
    return nearest ?: beside;
}

/* If the commit cannot be had, the repair says why. */
void race_prepare(Repo *repo, const Job *job) {
    json_t *memory = json_object_get(job->spec, "memory"), *greens = json_object_get(memory, "greens");
    const char *remote = job->project->remote;
    ObjectId commit = job_commit_id(job->spec, "sha"), tip;
    CommitInfo info;

    if (json_array_size(greens) == 0)
        return;
    if (repo_commit(repo, commit.hex, &info, &(Error){0}) < 0 &&
        mirror_fetch(repo, remote, json_get_label(job->spec, "ref"), &tip, &(Error){0}) != -EHOSTUNREACH)
        (void) mirror_require(repo, remote, &commit, &(Error){0});
    const char *green = green_choose(repo, &commit, greens);
    if (green)
        json_set_text(memory, "last_green", green);
}

/* The pin keeps the failing state for `darn shell`, whatever becomes of its branch. */
static void commit_keep(Repo *repo, const Job *job, json_t *result) {
    static const char *const names[] = {
        [ORIGIN_UNTRUSTED] = "untrusted", [ORIGIN_TRUSTED] = "trusted", [ORIGIN_DEFAULT] = "default"};
    WorkspaceSpec place = {.repo = repo,
                           .commit = job_commit_id(job->spec, "sha"),
                           .ref = json_get_text(job->spec, "ref"),
                           .project = job->project};
    CommitInfo info;

    if (repo_commit(repo, place.commit.hex, &info, &(Error){0}) < 0)
        return;
    if (!text_equal(json_get_text(result, "outcome"), "green"))
        (void) mirror_keep(repo, json_get_int(job->spec, "incident"), &info.id, &(Error){0});
    json_set_text(result, "origin", names[json_get_text(job->spec, "checkout") ? ORIGIN_TRUSTED : origin_of(&place)]);
}

void race_complete(Repo *repo, const Job *job, json_t *result) {
    const Project *project = job->project;
    SCOPED(json_release) json_t *subject = json_deep_copy(json_object_get(job->spec, "subject"));

    commit_keep(repo, job, result);

    /* Without a fix to land, the tip that the repair fetched is recent enough. */
    const json_t *best = best_candidate(result);
    const char *ref = json_get_label(job->spec, "ref");
    json_t *measure = NULL;
    Error ignored = {0};
    ObjectId tip;
    if (best) {
        json_object_set(subject, "files", json_object_get(best, "files"));
        json_set_int(subject, "since", (int64_t) realtime_usec());
    }
    int r = best ? mirror_fetch(repo, project->remote, ref, &tip, &ignored) : mirror_tip(repo, ref, &tip, &ignored);
    if (r >= 0 && staleness_measure(repo, project, subject, &tip, &measure, &ignored) >= 0)
        json_object_set_new(result, "measure", measure);
}

int job_race(const Job *job, json_t *result, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;

    int r = job_mirror(job, &repo, err);
    if (r < 0)
        return r;
    race_prepare(repo, job);
    r = job_repair(job, result, err);
    if (r >= 0)
        race_complete(repo, job, result);
    return r;
}

int job_patch(const Job *job, json_t *result, Error *err) {
    ObjectId base = job_commit_id(job->spec, "base"), head = job_commit_id(job->spec, "head");
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(patch_release) Patch patch = {0};

    int r = job_mirror(job, &repo, err);
    if (r >= 0)
        r = normal_patch_for_checkout(repo, &(ContentSource){0}, &base, &head, &patch, err);
    if (r >= 0)
        json_object_set_new(result, "patch", patch_to_json(&patch));
    return r;
}
