/* The draft is loaded as darnd would load it, and what was loaded is what the sandbox tries. */
#include "job/init/init.h"

#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "job/check_config.h"
#include "sandbox/source.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/common/scratch.h"
#include "stages/prepare/detect.h"
#include "stages/prepare/workspace.h"
#include "stages/race/recipe.h"
#include "stages/verify/check.h"

enum { WORKFLOW_LIMIT = 64, LOG_LIMIT = 4096 };

/* Forgejo and Gitea run the first of these that exists. */
static const struct {
    const char *path, *forge;
} ci_places[] = {
    {".forgejo/workflows", "forgejo"},
    {".gitea/workflows", "gitea"},
    {".github/workflows", "github"},
    {".gitlab-ci.yml", "gitlab"},
};

static void ci_file_read(json_t *draft, const WorkspaceSpec *source, const char *path, size_t number) {
    const Place place = {.draft = draft, .file = path};
    SCOPED(buffer_release) Buffer text = {0};

    if (number > WORKFLOW_LIMIT)
        place_note(&place, "not read: there are more than %d workflows", WORKFLOW_LIMIT);
    else if (!detect_read(source->repo, &source->commit, "", path, &text))
        place_note(&place, "not read: it is no regular file, or is too large");
    else
        (strchr(path, '/') ? draft_workflow : draft_gitlab)(draft, path, &text);
}

/* Reads one CI system, since a second usually repeats the first. Returns its forge's type, or NULL. */
static const char *ci_read(json_t *draft, const WorkspaceSpec *source, const Strings *paths) {
    const char *own = json_get_label(json_object_get(draft, "forge"), "type"), *chosen = NULL;
    Strings files[COUNT_OF(ci_places)] = {0};

    for (size_t i = 0; i < COUNT_OF(ci_places); i++) {
        FOR_EACH_STRING (path, paths) {
            const char *name = text_after(path, ci_places[i].path);
            if (name && (!*name || (strrchr(name, '/') == name &&
                                    (text_ends_with(name, ".yml") || text_ends_with(name, ".yaml")))))
                strings_add(&files[i], path);
        }
        if (files[i].count > 0 && (!chosen || text_equal(own, ci_places[i].forge)))
            chosen = ci_places[i].forge;
    }
    for (size_t i = 0; i < COUNT_OF(ci_places); i++) {
        if (files[i].count > 0 && chosen != ci_places[i].forge)
            place_note(&(Place){.draft = draft, .file = ci_places[i].path}, "not read: the files for %s were", chosen);
        for (size_t k = 0; chosen == ci_places[i].forge && k < files[i].count; k++)
            ci_file_read(draft, source, files[i].items[k], k + 1);
        strings_release(&files[i]);
    }
    return chosen;
}

/* The operator's keys would override what the repository has settled on. */
static int recipe_keep(json_t *draft, const WorkspaceSpec *source, Error *err) {
    SCOPED(project_release) Project *recipe = project_new(NULL);
    SCOPED(json_release) json_t *kept = json_array();

    int r = recipe_read(&recipe, source->repo, &source->commit, "", err);
    if (*recipe->setup) {
        json_array_append_new(kept, json_string("setup"));
        json_object_del(draft, "setup");
    }
    if (recipe->check_count > 0) {
        json_array_append_new(kept, json_string("checks"));
        json_array_clear(json_object_get(draft, "checks"));
    }
    json_object_set(draft, "kept", kept);
    return r;
}

static int draft_fill(json_t *draft, const WorkspaceSpec *source, bool repository, Error *err) {
    SCOPED(strings_release) Strings paths = {0};

    int r = repo_changes(source->repo, NULL, &source->commit, &paths, err);
    if (r < 0)
        return r;
    draft_remote(draft, source->checkout, NULL);
    const char *forge = ci_read(draft, source, &paths);
    if (forge && !json_object_get(draft, "forge"))
        draft_remote(draft, source->checkout, forge);
    draft_files(draft, source->repo, &source->commit);
    return repository ? 0 : recipe_keep(draft, source, err);
}

static int draft_load(const json_t *draft, const Scratch *scratch, Project **ret_project, Error *err) {
    SCOPED(memory_release) char *path = path_within(scratch->path, "draft.yaml"), *text = draft_yaml(draft, false);
    SCOPED(json_release) json_t *config = NULL;

    int r = file_replace(AT_FDCWD, path, text, strlen(text), 0600, err);
    if (r >= 0)
        r = operator_config_load(path, &config, err);
    if (r < 0)
        return error_add(err, r, "cannot make a valid draft");
    *ret_project = project_new(json_object_get(json_object_get(config, "projects"), json_get_label(draft, "name")));
    /* With a name, it would share the warm base of the daemon's project. */
    project_update(ret_project, json_pack("{s:n}", "name"));
    return 0;
}

static int check_try(const Workspace *workspace, const Check *check, json_t *trial, Error *err) {
    SCOPED(fork_release) Fork fork = {0};
    CheckRun run = {.commit = &workspace->spec.commit, .part = check->name, .observes = true};

    job_event("candidate", json_pack("{s:s, s:s}", "fixer", run.part, "state", "running"));
    int r = fork_open(workspace, workspace_base(workspace), &fork, err);
    if (r >= 0 && workspace->setup_failed)
        r = check_run_setup(&run, &fork, err);
    if (r >= 0)
        r = check_run_check(&run, &fork, check, err);
    const char *verdict = verdict_name(r < 0 ? VERDICT_ERROR : run.verification.verdict);
    job_event("candidate", json_pack("{s:s, s:s, s:[]}", "fixer", run.part, "state", verdict, "flags"));
    redact_keep_tail(&run.evidence.log, LOG_LIMIT);
    json_array_append_new(json_object_get(trial, "checks"),
                          json_pack("{s:s, s:s, s:o, s:o}", "name", run.part, "verdict", verdict, "reason",
                                    json_text(run.verification.reason), "log",
                                    json_textn(buffer_text(&run.evidence.log), run.evidence.log.size)));
    if (run.verification.verdict != VERDICT_PASSED)
        json_set_text(trial, "outcome", "failed");
    evidence_release(&run.evidence);
    return r;
}

/* A sandbox that cannot be had is a result: the draft is still of use. */
static json_t *trial_run(const WorkspaceSpec *source) {
    json_t *trial = json_pack("{s:s, s:s, s:[]}", "outcome", "passed", "reason", "", "checks");
    SCOPED(workspace_release) Workspace *workspace = NULL;
    Error err = {0};

    job_event("stage", json_pack("{s:s}", "name", "prepare"));
    int r = workspace_prepare(source, &workspace, &err);
    FOR_EACH_CHECK (check, source->project)
        if (r >= 0)
            r = check_try(workspace, check, trial, &err);
    if (r < 0) {
        json_set_text(trial, "outcome", "infra");
        json_set_text(trial, "reason", err.message);
    }
    return trial;
}

static int draft_make(const Job *job, const Scratch *scratch, WorkspaceSpec source, json_t *result, Error *err) {
    SCOPED(json_release) json_t *draft = draft_new();
    SCOPED(project_release) Project *project = NULL;
    bool repository = json_get_bool(job->spec, "repository");

    int r = draft_fill(draft, &source, repository, err);
    if (r >= 0)
        r = draft_load(draft, scratch, &project, err);
    if (r >= 0 && !repository)
        r = recipe_read(&project, source.repo, &source.commit, "", err);
    if (r < 0)
        return r;
    SCOPED(memory_release) char *yaml = draft_yaml(draft, repository);
    json_object_update(result, draft);
    json_set_text(result, "yaml", yaml);
    json_set_text(result, "directory", source.checkout->top);
    project_update(&project, json_incref(job->project->json));
    source.project = project;
    bool tries = json_get_bool(job->spec, "try") && project->check_count > 0;
    json_object_set_new(result, "trial", tries ? trial_run(&source) : json_null());
    return interrupt_check(err);
}

int job_init(const Job *job, json_t *result, Error *err) {
    SCOPED(memory_release) char *directory = source_path(job->spec, "directory");
    SCOPED(checkout_release) Checkout checkout = {0};
    SCOPED(scratch_release) Scratch scratch = {0};
    SCOPED(repo_release) Repo *repo = NULL;
    const char *state = job->state;
    CommitInfo snapshot;

    int r = interrupt_watch(state, err);
    if (r >= 0)
        r = checkout_open(directory, &checkout, err);
    if (r < 0)
        return r;
    /* A project of the daemon is a whole repository. */
    checkout.prefix[0] = '\0';
    if ((r = scratch_check_state(state, &checkout, err)) < 0 ||
        (r = scratch_create_repo(state, &scratch, &repo, err)) < 0 ||
        (r = checkout_snapshot(&checkout, repo, CHECKOUT_BORROW, &snapshot, err)) < 0)
        return r;
    WorkspaceSpec source = {
        .state = state, .repo = repo, .commit = snapshot.id, .ref = checkout.branch, .checkout = &checkout};
    return draft_make(job, &scratch, source, result, err);
}
