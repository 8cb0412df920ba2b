#include "job/sandbox/import.h"

#include "git/content/supplement.h"
#include "git/remote/mirror.h"
#include "stages/common/job_events.h"

/* A `setup` that fails is something to look into, not a reason to refuse the shell. */
static int prepare_anyhow(WorkspaceSpec *spec, Project **project, Workspace **ret_workspace, Error *err) {
    Error first = {0};

    int r = workspace_prepare_cold(spec, ret_workspace, &first);
    if (r >= 0 || r == -EINTR || !*(*project)->setup) {
        *err = first;
        return r;
    }
    project_update(project, json_pack("{s:n}", "setup"));
    spec->project = *project;
    r = workspace_prepare_cold(spec, ret_workspace, err);
    if (r >= 0)
        job_note("going on without `setup`: %s", first.message);
    return r;
}

int import_prepare(const Job *job, const char *folder, Import *import, Error *err) {
    const char *state = job->state, *branch = json_get_label(job->spec, "branch");
    const char *directory = json_get_text(job->spec, "checkout");
    SCOPED(memory_release) char *export = xformat("%s/exports/%s", state, json_get_label(job->spec, "export"));
    Error closed = {0};
    ObjectId tip;

    import->project = project_new(job->project->json);
    import->handover = handover_read(json_object_get(job->spec, "handover"));
    policy_options_apply(job->spec, &import->project);
    int r = repo_open(folder, &import->repo, err);
    if (r < 0 || (r = mirror_fetch(import->repo, export, branch, &tip, err)) < 0)
        return r;
    if (*import->handover.supplement && (r = mirror_fetch(import->repo, export, SUPPLEMENT_REF, &tip, err)) < 0)
        return r;
    if (directory && checkout_open(directory, &import->checkout, &closed) < 0) {
        job_note("going on without the checkout's ignored files: %s", closed.message);
        directory = NULL;
    }

    /* A commit is trusted only on a branch that holds it. */
    WorkspaceSpec place = {.state = state,
                           .repo = import->repo,
                           .commit = job_commit_id(job->spec, "commit"),
                           .ref = json_get_bool(job->spec, "trusted") ? branch : NULL,
                           .project = import->project,
                           .checkout = directory ? &import->checkout : NULL,
                           .handover = &import->handover,
                           .late_services = true};
    return prepare_anyhow(&place, &import->project, &import->workspace, err);
}

void import_release(Import *import) {
    workspace_release(&import->workspace);
    repo_release(&import->repo);
    checkout_release(&import->checkout);
    project_release(&import->project);
}
