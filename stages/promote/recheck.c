#include "stages/promote/recheck.h"

#include "git/remote/mirror.h"
#include "stages/prepare/workspace.h"
#include "stages/race/partial.h"
#include "stages/race/recipe.h"

int recheck_open(const WorkspaceSpec *spec, const char *check, Recheck *ret_recheck, Error *err) {
    SCOPED(project_release) Project *project = project_with(spec->project, check ? checks_of_command(check) : NULL);
    ObjectId trusted;

    *ret_recheck = (Recheck){0};
    int r = mirror_tip(spec->repo, project->ref, &trusted, err);
    if (r >= 0)
        r = recipe_resolve(project, spec->repo, &trusted, spec->checkout ? spec->checkout->prefix : "",
                           &ret_recheck->project, err);
    if (r < 0)
        return r;

    WorkspaceSpec resolved = *spec;
    resolved.project = ret_recheck->project;
    const WorkspaceSpec *chosen = &resolved;
    if ((ret_recheck->jobs = job_set_new(&resolved)))
        r = job_set_lead(ret_recheck->jobs, json_get_text(project->job_choice, "lead"), &chosen, err);
    if (r < 0)
        return r;
    const json_t *left = json_object_get(project->job_choice, "left");
    WorkspaceSpec wanted = *chosen;
    if (left)
        wanted.project = ret_recheck->mended = project_without_checks(chosen->project, left);
    return workspace_prepare(&wanted, &ret_recheck->workspace, err);
}

int recheck_go_cold(Recheck *recheck, Error *err) {
    SCOPED(workspace_release) Workspace *warm = MOVE(recheck->workspace);
    return workspace_prepare_cold(&warm->spec, &recheck->workspace, err);
}

int recheck_prove(const Recheck *recheck, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Error *err) {
    SCOPED(job_proof_release) JobProof proof = {0};

    int r = verify_commit(recheck->workspace, commit, part, ret_verification, err);
    if (r < 0 || ret_verification->verdict != VERDICT_PASSED || !recheck->jobs)
        return r;
    r = job_set_prove(recheck->jobs, commit, part, &proof, err);
    *ret_verification = proof.verification;
    return r;
}

void recheck_release(Recheck *recheck) {
    workspace_release(&recheck->workspace);
    job_set_release(&recheck->jobs);
    project_release(&recheck->mended);
    project_release(&recheck->project);
}
