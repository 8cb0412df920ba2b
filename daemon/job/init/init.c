/* The draft is loaded as darnd would load it, and what was loaded is what the sandbox tries. */
#include "job/init/init.h"

#include "base/fs.h"
#include "base/redact.h"
#include "base/text.h"
#include "job/check_config.h"
#include "sandbox/source.h"
#include "stages/ci/ci.h"
#include "stages/common/interrupt.h"
#include "stages/common/job_events.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/common/presets.h"
#include "stages/common/scratch.h"
#include "stages/prepare/detect.h"
#include "stages/prepare/image_cache.h"
#include "stages/prepare/network.h"
#include "stages/prepare/workspace.h"
#include "stages/race/recipe.h"
#include "stages/verify/check.h"
#include "stages/verify/jobs.h"

enum { LOG_LIMIT = 4096, NOTE_LIMIT = 200 };

/* Appends the usual command that installs the ecosystem's dependencies, if the project has its files. */
static void setup_find(const json_t *ecosystem, const WorkspaceSpec *source, Strings *out) {
    FOR_EACH_ITEM (setup, json_object_get(ecosystem, "setups")) {
        SCOPED(buffer_release) Buffer text = {0};
        if (!detect_read(source->repo, &source->commit, "", json_get_label(setup, "file"), &text))
            continue;
        if (json_get_text(setup, "run") && match_text(json_get_label(setup, "mentions"), buffer_text(&text)))
            strings_add(out, json_get_label(setup, "run"));
        return;
    }
}

/* Some tools keep the packages that they install in an environment of their own. */
static const char *launcher_for(const Detection *found, const char *setup) {
    FOR_EACH_PAIR (command, launcher, json_object_get(preset_named(PRESET_ECOSYSTEM, found->ecosystem), "launchers"))
        if (strstr(setup, command))
            return json_string_value(launcher);
    return "";
}

static void recipe_guess(json_t *draft, const WorkspaceSpec *source) {
    const Detection *found = detect_check(source->repo, &source->commit, "");
    SCOPED(strings_release) Strings commands = {0};

    FOR_EACH_PRESET (ecosystem, PRESET_ECOSYSTEM)
        setup_find(ecosystem, source, &commands);
    SCOPED(memory_release) char *setup = strings_join(&commands, " && ");
    if (*setup)
        json_set_text(draft, "setup", setup);
    if (found)
        json_array_append_new(json_object_get(draft, "checks"),
                              json_pack("{s:s, s:s+, s:s}", "name", "check", "run", launcher_for(found, setup),
                                        found->run, "from", found->file));
}

static void registry_note(json_t *draft, const char *image) {
    SCOPED(image_name_release) ImageName name = {0};

    if (image && image_name_parse(image, &name, IGNORE_ERROR("the job says so")) >= 0 &&
        !json_has_string(json_object_get(draft, "images"), name.repository))
        json_array_append_new(json_object_get(draft, "images"), json_string(name.repository));
}

/* Lists one entry of each job that darn will run, and all that it cannot. */
static void jobs_note(json_t *draft, const json_t *jobs) {
    SCOPED(json_release) json_t *seen = json_object();
    json_t *notes = json_object_get(draft, "untranslated");

    FOR_EACH_ITEM (item, jobs) {
        CiJob job = ci_job_read(item);
        const char *doubt = json_string_value(json_array_get(job.doubts, 0));
        if (job.optional || job.role == CI_JOB_UNRELATED)
            continue;
        registry_note(draft, job.image);
        FOR_EACH_ITEM (service, job.services)
            registry_note(draft, json_get_text(service, "image"));
        if (json_object_get(seen, job.group))
            continue;
        json_object_set_new(seen, job.group, json_true());
        if (job.role != CI_JOB_UNSUPPORTED)
            json_array_append_new(json_object_get(draft, "jobs"), json_string(job.name));
        if ((doubt || job.role == CI_JOB_UNSUPPORTED) && json_array_size(notes) < NOTE_LIMIT)
            json_array_append_new(notes, json_pack("{s:s, s:I, s:s, s:s}", "file", job.file, "line",
                                                   (json_int_t) job.line, "job", job.name, "reason",
                                                   job.role == CI_JOB_UNSUPPORTED ? job.reason : doubt));
    }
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
    if (json_array_size(kept) > 0)
        json_array_clear(json_object_get(draft, "jobs"));
    json_object_set(draft, "kept", kept);
    return r;
}

static int draft_fill(json_t *draft, const WorkspaceSpec *source, bool repository, Error *err) {
    SCOPED(strings_release) Strings network = {0};

    draft_remote(draft, source->checkout, NULL);
    CiSource ci = {source->repo,
                   &source->commit,
                   "",
                   source->checkout->top,
                   NULL,
                   json_get_label(draft, "branch"),
                   .forge = json_get_text(json_object_get(draft, "forge"), "type")};
    SCOPED(json_release) json_t *jobs = ci_jobs_read(&ci);
    if (!ci.forge && ci_system_of(&ci))
        draft_remote(draft, source->checkout, ci_system_of(&ci));
    jobs_note(draft, jobs);
    if (json_array_size(json_object_get(draft, "jobs")) == 0)
        recipe_guess(draft, source);
    network_needs(source->repo, &source->commit, "", &network);
    json_object_set_new(draft, "network", json_from_strings(&network));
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

static void trial_add(json_t *trial, const char *name, const Verification *verification, Buffer *log) {
    redact_keep_tail(log, LOG_LIMIT);
    json_array_append_new(json_object_get(trial, "checks"),
                          json_pack("{s:s, s:s, s:o, s:o}", "name", name, "verdict",
                                    verdict_name(verification->verdict), "reason", json_text(verification->reason),
                                    "log", json_textn(buffer_text(log), log->size)));
    if (verification->verdict != VERDICT_PASSED)
        json_set_text(trial, "outcome", "failed");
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
    if (r < 0)
        run.verification.verdict = VERDICT_ERROR;
    job_event("candidate", json_pack("{s:s, s:s, s:[]}", "fixer", run.part, "state",
                                     verdict_name(run.verification.verdict), "flags"));
    trial_add(trial, run.part, &run.verification, &run.evidence.log);
    evidence_release(&run.evidence);
    return r;
}

static int jobs_try(const WorkspaceSpec *source, json_t *trial, Error *err) {
    SCOPED(job_set_release) JobSet *jobs = job_set_new(source);
    const WorkspaceSpec *spec = NULL;
    int r;

    while ((r = job_set_next(jobs, &spec, err)) > 0) {
        SCOPED(workspace_release) Workspace *workspace = NULL;
        SCOPED(failure_release) Failure failure = {0};
        Error cause = {0};

        r = workspace_prepare(spec, &workspace, &cause);
        if (r >= 0)
            r = failure_observe(workspace, &failure, &cause);
        if (r < 0)
            verification_set(&failure.verification, VERDICT_ERROR, "%s", cause.message);
        trial_add(trial, spec->project->checks[0].name, &failure.verification, &failure.evidence.log);
        if (interrupt_check(err) < 0)
            return -EINTR;
        (void) job_set_settle(jobs, &workspace, &failure, r < 0 ? &cause : NULL, false);
    }
    return r;
}

/* A sandbox that cannot be had is a result: the draft is still of use. */
static json_t *trial_run(const WorkspaceSpec *source) {
    json_t *trial = json_pack("{s:s, s:s, s:[]}", "outcome", "passed", "reason", "", "checks");
    SCOPED(workspace_release) Workspace *workspace = NULL;
    Error err = {0};

    job_event("stage", json_pack("{s:s}", "name", "prepare"));
    int r = source->project->uses_jobs ? jobs_try(source, trial, &err) : workspace_prepare(source, &workspace, &err);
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
    SCOPED(json_release)
    json_t *draft = json_pack("{s:[], s:[], s:[], s:[]}", "checks", "jobs", "images", "untranslated");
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
    if (json_array_size(json_object_get(draft, "jobs")) > 0)
        project_update(&project, json_pack("{s:b, s:{s:O}}", "uses_jobs", true, "job_choice", "only",
                                           json_object_get(draft, "jobs")));
    source.project = project;
    bool tries = json_get_bool(job->spec, "try") && (project->check_count > 0 || project->uses_jobs);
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
