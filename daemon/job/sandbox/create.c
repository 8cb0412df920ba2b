#include "base/fs.h"
#include "git/checkout/view.h"
#include "git/survey.h"
#include "job/job.h"
#include "job/sandbox/sandbox.h"
#include "sandbox/source.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/scratch.h"
#include "stages/common/usage.h"
#include "stages/prepare/images.h"
#include "stages/prepare/policy.h"
#include "stages/prepare/workspace.h"
#include "stages/race/recipe.h"

#define EMPTY_ROOT "/work"

typedef struct Creation {
    const Job *job;
    const char *state, *name;
    SandboxClient *client;
    Project **project;
} Creation;

/* The tag keeps the labels, so they are set first. A fork inherits both, and takes its name in one step. */
static int publish(const Creation *creation, const char *draft, const json_t *labels, Error *err) {
    SCOPED(json_release)
    json_t *policy = json_pack("{s:O*, s:O*}", "ttl", json_object_get(creation->job->spec, "ttl"), "hibernate",
                               json_object_get(creation->job->spec, "hibernate"));

    int r = labels ? sandbox_set_labels(creation->client, draft, labels, err) : 0;
    if (r >= 0)
        r = sandbox_snapshot(creation->client, draft, SANDBOX_SOURCE_TAG, err);
    if (r >= 0)
        r = interrupt_check(err);
    if (r >= 0)
        r = sandbox_fork(creation->client, draft, &(SandboxSpec){.name = creation->name, .policy = policy}, NULL, err);
    return r == -EEXIST ? JOB_FAILED : r;
}

static int empty_create(const Creation *creation, Error *err) {
    SCOPED(policy_release) Policy policy = {0};
    SandboxName draft;

    int r = policy_build(&(WorkspaceSpec){.state = creation->state, .project = *creation->project}, EMPTY_ROOT, "",
                         false, &policy, err);
    if (r >= 0)
        r = policy_check_service(&policy, creation->client, &(bool){false}, err);
    if (r >= 0)
        r = toolchains_create_sandbox(&policy.toolchains, creation->client,
                                      &(SandboxSpec){.root = EMPTY_ROOT, .policy = policy.json}, &draft, err);
    return r < 0 ? r : publish(creation, draft.text, NULL, err);
}

/* Copies the snapshot's own files and no history, and then stops borrowing: the checkout may be pruned or deleted. */
static int snapshot_detach(Repo *repo, const ObjectId *commit, Error *err) {
    SCOPED(memory_release) char *alternates = xformat("%s/objects/info/alternates", repo_path(repo));
    SCOPED(memory_release) char *stem = xformat("%s/objects/pack/pack", repo_path(repo));
    SCOPED(memory_release) char *tags = xformat("%s/packed-refs", repo_path(repo));
    SCOPED(buffer_release) Buffer revisions = {0};

    if (access(alternates, F_OK) < 0)
        return 0;
    buffer_printf(&revisions, "--shallow %s\n%s\n", commit->hex, commit->hex);
    GitCall call = {
        .git_dir = repo_path(repo),
        .words =
            WORDS("pack-objects", "--quiet", "--revs", "--delta-base-offset", "--window=0", "--compression=1", stem),
        .input = &revisions,
    };
    int r = program_run(&call, NULL, err);
    if (r >= 0)
        r = tree_remove(AT_FDCWD, tags, err);
    if (r >= 0)
        r = tree_remove(AT_FDCWD, alternates, err);
    return r < 0 ? error_add(err, r, "cannot keep a snapshot of the source") : 0;
}

/* One line from the folder's git, or NULL if it has none to give. The caller frees it. */
static char *git_ask(const char *top, const char *const *words) {
    SCOPED(view_release) View view = {0};
    char *line = NULL;

    if (!view_has_git(top) || view_open(top, true, &view, IGNORE_ERROR("NULL then")) < 0)
        return NULL;
    GitCall call = view_call(&view, words);
    return program_line(&call, &line, IGNORE_ERROR("NULL then")) < 0 ? NULL : line;
}

static json_t *path_value(const char *path) {
    return json_bytes(path, strlen(path));
}

static json_t *labels_build(const Creation *creation, const WorkspaceSpec *place, const char *top, const char *head) {
    json_t *labels =
        json_pack("{s:{s:o, s:o, s:o, s:o, s:s, s:s?}}", "source", "directory", json_text(top), "directory_bytes",
                  path_value(top), "prefix_bytes", path_value(place->checkout ? place->checkout->prefix : ""),
                  "repository_bytes", path_value(repo_path(place->repo)), "commit", place->commit.hex, "head", head);

    json_object_update_missing(labels, json_object_get(creation->job->spec, "labels"));
    return labels;
}

/* The whole checkout is copied, whichever of its folders was named. */
static int bounds_check(const Creation *creation, const Checkout *checkout, Error *err) {
    const json_t *folders = json_object_get(creation->job->spec, "within");

    if (folders && !source_is_within(checkout->top, folders))
        return error_set(err, JOB_FAILED, "it is part of the checkout '%s', which is not within the profile's folders",
                         checkout->top);
    return 0;
}

/* Of .darn.yaml a named sandbox takes only the services, unless options gave some. */
static int services_adopt(Project **project, Repo *repo, const ObjectId *commit, const char *prefix, Error *err) {
    SCOPED(project_release) Project *recipe = project_new(NULL);

    int r = (*project)->services ? 0 : recipe_read(&recipe, repo, commit, prefix, err);
    project_update(project, json_pack("{s:O*}", "services", recipe->services));
    return r;
}

static int copy_create(const Creation *creation, Error *err) {
    SCOPED(memory_release) char *directory = source_path(creation->job->spec, "directory"), *folder = NULL;
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(fd_release) int lock_fd = -1;
    SCOPED(repo_release) Repo *repo = NULL;
    SCOPED(workspace_release) Workspace *workspace = NULL;
    CommitInfo snapshot;

    job_stage_enter("prepare");
    int r = checkout_open(directory, &checkout, err);
    if (r < 0 || (r = bounds_check(creation, &checkout, err)) < 0 ||
        (r = scratch_check_state(creation->state, &checkout, err)) < 0)
        return r;
    SCOPED(memory_release) char *head = git_ask(checkout.top, WORDS("rev-parse", "--verify", "HEAD^{commit}"));
    r = source_folder_create(creation->state, &folder, &lock_fd, err);
    if (r >= 0)
        r = repo_open(folder, &repo, err);
    if (r < 0 || (r = checkout_snapshot(&checkout, repo, CHECKOUT_BORROW, &snapshot, err)) < 0 ||
        (r = services_adopt(creation->project, repo, &snapshot.id, checkout.prefix, err)) < 0)
        return r;

    WorkspaceSpec spec = {.state = creation->state,
                          .repo = repo,
                          .commit = snapshot.id,
                          .ref = checkout.branch,
                          .project = *creation->project,
                          .checkout = &checkout,
                          .late_services = true};
    SCOPED(json_release) json_t *labels = labels_build(creation, &spec, checkout.top, head);
    r = workspace_prepare(&spec, &workspace, err);
    if (r >= 0)
        r = snapshot_detach(repo, &snapshot.id, err);
    /* The guard asks for them at every diff. */
    if (r >= 0)
        r = repo_links_store(repo, &snapshot.id, err);
    return r < 0 ? r : publish(creation, workspace_base(workspace), labels, err);
}

static int import_create(const Creation *creation, Error *err) {
    SCOPED(memory_release) char *folder = NULL;
    SCOPED(fd_release) int lock_fd = -1;
    SCOPED(import_release) Import import = {0};

    int r = source_folder_create(creation->state, &folder, &lock_fd, err);
    if (r < 0 || (r = import_prepare(creation->job, folder, &import, err)) < 0)
        return r;
    const WorkspaceSpec *place = &import.workspace->spec;
    SCOPED(json_release) json_t *labels = labels_build(creation, place, "", place->commit.hex);
    r = repo_links_store(import.repo, &place->commit, err);
    return r < 0 ? r : publish(creation, workspace_base(import.workspace), labels, err);
}

int job_sandbox_create(const Job *job, json_t *result, Error *err) {
    SCOPED(sandbox_client_release) SandboxClient *client = NULL;
    SCOPED(project_release) Project *project = project_new(NULL);
    SCOPED(json_release) json_t *sandbox = NULL;
    const char *state = job->state, *name = json_get_label(job->spec, "name");

    int r = interrupt_watch(state, err);
    if (r < 0 || (r = sandbox_connect(state, &client, err)) < 0)
        return r;
    if (sandbox_describe(client, name, &sandbox, IGNORE_ERROR("the name should be free")) >= 0)
        return error_set(err, JOB_FAILED, "there is a sandbox '%s' already", name);

    Creation creation = {job, state, name, client, &project};
    policy_options_apply(job->spec, &project);
    images_allow_rootfs(&project);
    r = json_object_get(job->spec, "directory") ? copy_create(&creation, err)
        : json_object_get(job->spec, "export")  ? import_create(&creation, err)
                                                : empty_create(&creation, err);
    if (r >= 0)
        r = sandbox_describe(client, name, &sandbox, err);
    source_sweep(client, state);
    json_object_update(result, sandbox);
    json_object_set_new(result, "preparation", usage_total_json());
    /* Once connected, the service denies only what is above root's ceilings. */
    return r == -EPERM ? -EINVAL : r;
}

static json_t *source_measure(const json_t *source) {
    SCOPED(memory_release) char *top = source_path(source, "directory_bytes");
    if (!*top)
        return json_pack("{s:n, s:b}", "commits_behind", "missing", false);
    SCOPED(memory_release) char *range = xformat("%s..HEAD", json_get_label(source, "head"));
    SCOPED(memory_release)
    char *count = json_get_text(source, "head") ? git_ask(top, WORDS("rev-list", "--count", range, "--")) : NULL;

    return json_pack("{s:o?, s:b}", "commits_behind", count ? json_integer(strtoll(count, NULL, 10)) : NULL, "missing",
                     access(top, F_OK) < 0);
}

int job_sandbox_behind(const Job *job, json_t *result, Error *err) {
    SCOPED(json_release) json_t *known = json_object();
    json_t *measures = json_array();

    (void) err;
    /* Forks share their source, which is measured once. */
    FOR_EACH_ITEM (source, json_object_get(job->spec, "sources")) {
        const char *key = json_get_label(source, "repository_bytes");
        if (!json_object_get(known, key))
            json_object_set_new(known, key, source_measure(source));
        json_array_append(measures, json_object_get(known, key));
    }
    json_object_set_new(result, "sources", measures);
    return 0;
}
