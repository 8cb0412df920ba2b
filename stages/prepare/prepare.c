#include "stages/prepare/prepare.h"

#include "base/text.h"
#include "git/remote/mirror.h"
#include "stages/common/job_events.h"
#include "stages/prepare/caches.h"
#include "stages/prepare/job/runner.h"
#include "stages/prepare/kept/checkout_base.h"
#include "stages/prepare/kept/run_caches.h"
#include "stages/prepare/kept/warm.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/setup.h"
#include "stages/prepare/transfer/transfer.h"

/* Enough for the two reruns, or for a fixer and its verification. */
enum { SPARES = 2 };

char *workspace_root(const WorkspaceSpec *spec) {
    const char *name = *spec->project->name ? spec->project->name : "project";

    /* A job may write beside its checkout, which it cannot in the sandbox's top folders. */
    return spec->checkout ? xstrdup(spec->checkout->top)
                          : xformat("%s/work/%s", spec->project->uses_jobs ? "/home/sandbox" : "", name);
}

/* Its own connection keeps a private service alive while sandboxes come and go. */
static int workspace_open(const WorkspaceSpec *spec, Workspace *workspace, Error *err) {
    const Checkout *checkout = spec->checkout;

    workspace->spec = *spec;
    workspace->root = workspace_root(spec);
    workspace->prefix = checkout ? checkout->prefix : "";
    workspace->origin = origin_of(spec);
    workspace->left_out = json_array();
    FOR_EACH_ITEM (pattern, checkout ? NULL : spec->project->leave_out)
        left_out_add(workspace, json_string_value(pattern), "left out by the configuration",
                     "take out of `leave_out`:", json_string_value(pattern));

    int r = policy_build(spec, workspace->root, workspace->prefix, workspace->origin == ORIGIN_UNTRUSTED,
                         &workspace->policy, err);
    if (r >= 0)
        r = git_state_read(spec, &workspace->git, err);
    if (r >= 0)
        r = caches_offer(workspace, err);
    if (r >= 0 && (r = sandbox_connect(spec->state, &workspace->client, err)) < 0)
        return error_add(err, r, "cannot make a sandbox");
    return r < 0 ? r : policy_check_service(&workspace->policy, workspace->client, &workspace->has_root, err);
}

static int pristine_build(Workspace *workspace, Error *err) {
    const WorkspaceSpec *spec = &workspace->spec;

    if (spec->checkout)
        return checkout_base_fill(workspace, err);
    int r = fork_open(workspace, NULL, &workspace->pristine, err);
    return r < 0 ? r : transfer_commit(&workspace->pristine, NULL, &spec->commit, err);
}

/* One whose sandboxes are like this one's, or NULL. The first choice is one with the same set-up. */
static const Workspace *sibling_find(const Workspace *workspace) {
    const Project *own = workspace->spec.project;
    const Workspace *found = NULL;

    for (Workspace *const *other = workspace->spec.siblings; other && *other; other++)
        if (json_equal((*other)->policy.json, workspace->policy.json) &&
            text_equal((*other)->spec.project->rootfs, own->rootfs) &&
            (!found || text_equal((*other)->spec.project->setup, own->setup)))
            found = *other;
    return found;
}

static int sibling_follow(Workspace *workspace, const Workspace *sibling, Error *err) {
    int r = fork_open(workspace, sibling->pristine.name.text, &workspace->pristine, err);
    if (r < 0 || (r = runner_set_job(&workspace->pristine, err)) < 0)
        return r;
    workspace->warm = sibling->warm;
    if (!text_equal(sibling->spec.project->setup, workspace->spec.project->setup)) {
        caches_lend(sibling, &workspace->pristine);
        return setup_run(workspace, err);
    }

    job_note("Its set-up is that of the job '%s'.", sibling->spec.project->checks[0].name);
    strings_extend(&workspace->setup_paths, &sibling->setup_paths);
    strings_extend(&workspace->setup_opened, &sibling->setup_opened);
    workspace->setup_only_installs = sibling->setup_only_installs;
    workspace->setup_failed = sibling->setup_failed;
    workspace->setup_began_usec = sibling->setup_began_usec;
    workspace->setup_usec = sibling->setup_usec;
    workspace->setup_reused = sibling->setup_reused;
    r = fork_open(workspace, sibling->base.name.text, &workspace->base, err);
    return r < 0 ? r : runner_set_job(&workspace->base, err);
}

static int workspace_fill(Workspace *workspace, Warm *warm, bool with_setup, bool cold, Error *err) {
    const Workspace *sibling = cold || !with_setup ? NULL : sibling_find(workspace);

    if (sibling)
        return sibling_follow(workspace, sibling, err);
    int r = cold || !warm_take_pristine(warm) ? pristine_build(workspace, err) : 0;
    if (r < 0)
        return r;
    warm_keep_pristine(warm);
    if (!with_setup || (r = runner_install(&workspace->pristine, err)) < 0 || !setup_is_needed(&workspace->spec))
        return r;
    /* Root can replace what the name of a root file system stands for, and no client can tell. */
    if (workspace->spec.project->rootfs)
        return setup_run(workspace, err);
    if (cold || !warm_take_base(warm)) {
        workspace->earlier_versions = warm_versions(warm);
        r = setup_run(workspace, err);
    } else {
        r = runner_install(&workspace->base, err);
    }
    if (r >= 0 && !workspace->setup_failed)
        warm_keep_base(warm);
    return r;
}

/* A default branch that stays green is never repaired, so other refs bring the warm base up to its tip first. */
static void warm_refresh(const Warm *other) {
    SCOPED(workspace_release) Workspace *workspace = xalloc(sizeof *workspace);
    WorkspaceSpec spec = other->workspace->spec;
    Error err = {0};
    Warm warm;

    spec.ref = spec.project->ref;
    if (mirror_tip(spec.repo, spec.ref, &spec.commit, &err) < 0 || workspace_open(&spec, workspace, &err) < 0)
        return;
    warm_open(workspace, &warm);
    /* A job is the other ref's own text, which must not run in what the default branch keeps. */
    bool with_setup =
        setup_is_needed(&spec) && !spec.project->rootfs && !spec.project->job && setup_looks_like_install(workspace);
    if (warm_would_serve(&warm, other) && !warm_is_current(&warm, with_setup) &&
        workspace_fill(workspace, &warm, with_setup, false, &err) < 0 && err.code != -EINTR)
        job_note("The default branch could not be prepared: %s", err.message);
}

static int prepare(const WorkspaceSpec *spec, bool cold, Workspace **ret_workspace, Error *err) {
    SCOPED(workspace_release) Workspace *workspace = xalloc(sizeof *workspace);
    Warm warm;

    int r = workspace_open(spec, workspace, err);
    if (r < 0)
        return r;
    warm_open(workspace, &warm);
    if (warm.reads && !warm.writes && !cold && !sibling_find(workspace))
        warm_refresh(&warm);
    r = workspace_fill(workspace, &warm, true, cold, err);
    if (r < 0)
        return left_out_explain(workspace, r, err);
    /* Most jobs pass, and so are forked once. */
    if (!spec->project->job)
        (void) sandbox_keep_spares(workspace->client, workspace_base(workspace), SPARES,
                                   IGNORE_ERROR("forks are only slower"));
    *ret_workspace = MOVE(workspace);
    return 0;
}

int workspace_prepare(const WorkspaceSpec *spec, Workspace **ret_workspace, Error *err) {
    return prepare(spec, false, ret_workspace, err);
}

int workspace_prepare_cold(const WorkspaceSpec *spec, Workspace **ret_workspace, Error *err) {
    return prepare(spec, true, ret_workspace, err);
}

Workspace workspace_derive(const Workspace *workspace) {
    Workspace derived = *workspace;

    derived.pristine = derived.base = (Fork){0};
    derived.setup_paths = derived.setup_opened = (Strings){0};
    return derived;
}

void workspace_close(Workspace *workspace) {
    fork_release(&workspace->base);
    fork_release(&workspace->pristine);
    strings_release(&workspace->setup_paths);
    strings_release(&workspace->setup_opened);
}

void workspace_free(Workspace *workspace) {
    workspace_close(workspace);
    sandbox_client_release(&workspace->client);
    policy_release(&workspace->policy);
    git_state_free(workspace->git);
    json_decref(workspace->left_out);
    json_decref(workspace->earlier_versions);
    free(workspace->root);
    free(workspace);
}
