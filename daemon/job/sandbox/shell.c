/* The two halves of `darn shell`: darnd exports a commit, and the person's own job prepares it. */
#include <ftw.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/content/supplement.h"
#include "git/remote/branches.h"
#include "git/remote/mirror.h"
#include "job/sandbox/sandbox.h"
#include "stages/ci/runner/runner.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/scratch.h"
#include "stages/prepare/policy.h"
#include "stages/prepare/supply.h"
#include "stages/prepare/workspace.h"
#include "stages/race/recipe.h"
#include "stages/verify/jobs.h"

#define SHELL_LIFETIME USEC_PER_DAY

static int project_export(Repo *repo, const Job *job, json_t *result, Error *err) {
    const Project *configured = job->project;
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(project_release) Project *project = NULL;
    ObjectId trusted;

    if (json_get_text(job->spec, "checkout"))
        (void) checkout_open(json_get_text(job->spec, "checkout"), &checkout, IGNORE_ERROR("it only gives the folder"));
    int r = mirror_tip(repo, configured->ref, &trusted, err);
    if (r >= 0)
        r = recipe_resolve(configured, repo, &trusted, checkout.prefix ?: "", &project, err);
    if (r >= 0)
        json_object_set_new(result, "project", project_share(project, OPTION_TO_SHELL));
    return r;
}

static int content_export(const WorkspaceSpec *place, const char *folder, json_t *result, Error *err) {
    SCOPED(memory_release) char *git_dir = path_absolute(folder);
    SCOPED(json_release) json_t *secret_files = policy_secret_files(place->project);
    ObjectId supplement;

    int r = supply_pack(place, NULL, &supplement, err);
    if (r < 0)
        return r;
    Handover handover = {supplement.hex, supply_is_secret(place), .default_ref = place->project->ref,
                         .secret_files = secret_files};
    json_object_set_new(result, "handover", handover_to_json(&handover));
    return *supplement.hex ? supplement_export(place->repo, &supplement, git_dir, err) : 0;
}

static int entry_share(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void) status, (void) place;
    return type == FTW_SL ? 0 : chmod(path, type == FTW_F ? 0644 : 0755);
}

int job_exports_open(const char *state) {
    SCOPED(memory_release) char *path = xformat("%s/exports", state);
    SCOPED(fd_release) int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        return -errno;
    return status.st_uid == geteuid() ? fd_move(&fd) : -EPERM;
}

/* The state directory decides who gets in, and it admits only those who may use the control socket too. */
int job_export(const Job *job, json_t *result, Error *err) {
    const char *ref = json_get_label(job->spec, "ref");
    const char *branch = text_after(ref, REF_BRANCH_PREFIX) ? ref : REF_BRANCH_PREFIX "incident";
    SCOPED(memory_release) char *parent = xformat("%s/exports", job->state);
    SCOPED(memory_release) char *folder = xformat("%s/XXXXXX", parent);
    SCOPED(repo_release) Repo *repo = NULL;
    ObjectId commit = job_commit_id(job->spec, "commit");

    int r = job_mirror(job, &repo, err);
    if (r >= 0 && !json_get_text(job->spec, "commit"))
        r = mirror_fetch(repo, job->project->remote, ref, &commit, err);
    if (r >= 0)
        r = project_export(repo, job, result, err);
    if (r < 0 || (r = directory_create(AT_FDCWD, parent, 0711, err)) < 0)
        return r;
    SCOPED(fd_release) int parent_fd = job_exports_open(job->state);
    if (parent_fd < 0 || fchmod(parent_fd, 0711) < 0 || !mkdtemp(folder))
        return error_add(err, parent_fd < 0 ? parent_fd : -errno, "cannot make a folder in '%s'", parent);
    r = repo_export_git(repo, NULL, &commit, branch, folder, err);
    if (r >= 0)
        r = branches_share(repo, &commit, branch, folder, err);
    if (r >= 0)
        r = content_export(&(WorkspaceSpec){.repo = repo, .commit = commit, .ref = ref, .project = job->project},
                           folder, result, err);
    if (r >= 0 && nftw(folder, entry_share, 16, FTW_PHYS | FTW_DEPTH) != 0)
        r = error_add(err, -errno, "cannot share '%s'", folder);
    if (r < 0) {
        (void) tree_remove(AT_FDCWD, folder, IGNORE_ERROR("the sweep removes it later"));
        return r;
    }
    json_set_text(result, "export", path_name(folder));
    json_set_text(result, "branch", branch);
    json_set_text(result, "commit", commit.hex);
    return 0;
}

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
    SCOPED(job_set_release) JobSet *jobs = job_set_new(&place);
    const WorkspaceSpec *lead = NULL;
    if (json_object_get(place.project->job_choice, "lead") && jobs &&
        job_set_lead(jobs, json_get_text(place.project->job_choice, "lead"), &lead,
                     IGNORE_ERROR("the files are still there")) >= 0) {
        project_update(&import->project, json_incref(lead->project->json));
        place.project = import->project;
        job_note("To run the job, type `" RUNNER_PROGRAM " check`; for its variables and tools, `" RUNNER_PROGRAM
                 " exec bash`.");
    }
    return prepare_anyhow(&place, &import->project, &import->workspace, err);
}

void import_release(Import *import) {
    workspace_release(&import->workspace);
    repo_release(&import->repo);
    checkout_release(&import->checkout);
    project_release(&import->project);
}

static int patch_put(Fork *fork, const Job *job, Error *err) {
    const char *setup = fork->workspace->spec.project->setup;
    SCOPED(fork_run_release) ForkRun again = {0};
    SCOPED(buffer_release) Buffer patch = {0};
    SCOPED(strings_release) Strings files = {0};

    json_bytes_read(json_object_get(job->spec, "patch_bytes"), &patch);
    json_to_strings(json_object_get(job->spec, "files"), &files);
    if (patch.size == 0)
        return 0;
    ForkCommand apply = {.script = "git apply --whitespace=nowarn", .input = &patch, .at_top = true, .offline = true};
    int r = fork_require(fork, &apply, -EIO, "cannot apply the candidate's patch: git", err);
    if (r < 0 || !workspace_setup_reads(fork->workspace, NULL, &files))
        return r;
    r = fork_run(fork, &(ForkCommand){.script = setup, .part = "setup"}, &again, err);
    if (r >= 0 && !fork_run_passed(&again))
        job_note("`setup` fails with the candidate's patch");
    return r;
}

static int sandbox_publish(const Workspace *workspace, const Job *job, Error *err) {
    SCOPED(json_release) json_t *policy = json_pack("{s:I}", "ttl", (json_int_t) SHELL_LIFETIME);
    SCOPED(fork_release) Fork fork = {0};
    SandboxSpec named = {.name = json_get_label(job->spec, "name"), .policy = policy};

    int r = fork_open(workspace, workspace_base(workspace), &fork, err);
    if (r >= 0)
        r = patch_put(&fork, job, err);
    if (r < 0)
        return r;
    r = sandbox_fork(fork.client, fork.name.text, &named, NULL, err);
    /* Root's ceiling may be lower than a day, and then it applies. */
    if (r == -EPERM) {
        *err = (Error){0};
        named.policy = NULL;
        r = sandbox_fork(fork.client, fork.name.text, &named, NULL, err);
    }
    return r;
}

int job_shell(const Job *job, json_t *result, Error *err) {
    const char *state = job->state;
    SCOPED(scratch_release) Scratch scratch = {0};
    SCOPED(import_release) Import import = {0};

    int r = interrupt_watch(state, err);
    if (r < 0 || (r = scratch_create(state, &scratch, err)) < 0)
        return r;
    SCOPED(memory_release) char *copy = xformat("%s/copy.git", scratch.path);
    r = import_prepare(job, copy, &import, err);
    if (r < 0)
        return r;
    json_object_set_new(result, "prefix_bytes", json_bytes(import.workspace->prefix, strlen(import.workspace->prefix)));
    return sandbox_publish(import.workspace, job, err);
}
