#include "stages/promote/recheck.h"

#include "git/remote/mirror.h"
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
    return workspace_prepare(&resolved, &ret_recheck->workspace, err);
}

int recheck_go_cold(const WorkspaceSpec *spec, Recheck *recheck, Error *err) {
    SCOPED(workspace_release) Workspace *warm = MOVE(recheck->workspace);
    WorkspaceSpec resolved = *spec;

    resolved.project = recheck->project;
    return workspace_prepare_cold(&resolved, &recheck->workspace, err);
}

void recheck_release(Recheck *recheck) {
    workspace_release(&recheck->workspace);
    project_release(&recheck->project);
}
