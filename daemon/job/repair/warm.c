/* Brings a project's warm base up to its default branch's tip, runs the checks in a fork of that, and keeps the caches
 * that they fill. Spec: {"project"}. */
#include "stages/prepare/kept/warm.h"
#include "base/quantity.h"
#include "git/remote/mirror.h"
#include "job/repair/race.h"
#include "stages/race/recipe.h"
#include "stages/verify/check.h"
#include "stages/verify/jobs.h"

enum { JOB_LIMIT = 4 };

static int checks_warm(const WorkspaceSpec *spec, Error *err) {
    SCOPED(workspace_release) Workspace *workspace = NULL;
    SCOPED(evidence_release) Evidence evidence = {0};
    SCOPED(fork_release) Fork left = {0};
    uint64_t start_usec = realtime_usec();

    int r = workspace_prepare(spec, &workspace, err);
    if (r >= 0)
        r = checks_observe(workspace, &(Verification){0}, &evidence, &left, err);
    if (r >= 0 && left.client)
        warm_keep_caches(workspace, &left, start_usec);
    return r;
}

int job_warm(const Job *job, json_t *result, Error *err) {
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(project_release) Project *project = NULL;
    SCOPED(job_set_release) JobSet *jobs = NULL;
    WorkspaceSpec spec = {.state = job->state, .ref = job->project->ref};

    (void) result;
    int r = job_mirror(job, &repo, err);
    if (r < 0 || (r = mirror_fetch(repo, job->project->remote, spec.ref, &spec.commit, err)) < 0 ||
        (r = recipe_resolve(job->project, repo, &spec.commit, "", &project, err)) < 0)
        return r;
    spec.repo = repo;
    spec.project = project;
    if (!(jobs = job_set_new(&spec)))
        return checks_warm(&spec, err);
    for (size_t place = 0, count = 0; count < JOB_LIMIT; count++) {
        const WorkspaceSpec *one = NULL;
        if ((r = job_set_next_group(jobs, &place, &one, err)) <= 0)
            break;
        (void) checks_warm(one, IGNORE_ERROR("a repair says why that job cannot run"));
    }
    return r < 0 ? r : 0;
}
