#include "stages/verify/recheck.h"

#include "git/remote/mirror.h"
#include "stages/prepare/recipe.h"

int recheck_open(const WorkspaceSpec *spec, const char *check, Recheck *ret_recheck, Error *err) {
    SCOPED(json_release) json_t *project = json_deep_copy(spec->project);
    ObjectId trusted;

    *ret_recheck = (Recheck){0};
    if (check)
        json_object_set_new(project, "checks", json_pack("[{s:s, s:s}]", "name", "check", "run", check));
    int r = mirror_tip(spec->repo, json_get_label(project, "ref"), &trusted, err);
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
    json_release(&recheck->project);
}
