#include "stages/prepare/job/project.h"

#include "base/embed.h"
#include "base/quantity.h"
#include "base/ref.h"
#include "base/text.h"
#include "git/history.h"
#include "git/remote/mirror.h"
#include "git/survey.h"
#include "stages/ci/runner/runner.h"
#include "stages/common/pattern.h"
#include "stages/prepare/job/tools.h"
#include "stages/prepare/workspace.h"

#define DEFAULT_TIMEOUT_MINUTES 60
/* A fixer's command is one argument, which Linux limits to 128 KiB. */
#define FIXER_PROGRAM_LIMIT (100 * KIB)
enum { AUTOFIX_LIMIT = 4 };

EMBED_TEXT(prelude, "config/ci/prelude.sh");

/* Where the commit's branch left the one that it is for; on that branch itself, the commit before. */
static ObjectId base_find(const WorkspaceSpec *spec, const json_t *choice) {
    const char *pull_base = json_get_text(json_object_get(choice, "pull"), "base_ref");
    SCOPED(memory_release)
    char *ref = pull_base ? xformat(REF_BRANCH_PREFIX "%s", pull_base) : xstrdup(spec->project->ref);
    CommitInfo commit = {0};
    ObjectId tip, base;

    bool has_tip = spec->checkout ? checkout_default_branch(spec->checkout, &tip) != NULL
                                  : mirror_tip(spec->repo, ref, &tip, IGNORE_ERROR("the parent will do")) >= 0;
    if (has_tip &&
        history_fork_point(spec->repo, &spec->commit, &tip, &base, IGNORE_ERROR("the parent will do")) >= 0 &&
        !text_equal(base.hex, spec->commit.hex))
        return base;
    (void) repo_commit(spec->repo, spec->commit.hex, &commit, IGNORE_ERROR("placing the commit says why"));
    return commit.parent;
}

json_t *spec_jobs_read(const WorkspaceSpec *spec, const json_t *choice) {
    const Project *project = spec->project;
    SCOPED(memory_release) char *root = workspace_root(spec);
    ObjectId base = base_find(spec, choice);
    CiSource source = {spec->repo,          &spec->commit,       base.hex, root, spec->ref, project->branch,
                       project->forge.repo, project->forge.type, choice};
    SCOPED(json_release) json_t *jobs = ci_jobs_read(&source);

    if (ci_jobs_check(jobs))
        return MOVE(jobs);
    /* No workflow is for this branch, so those count that its commits will meet on another. */
    source.ref = NULL;
    return ci_jobs_read(&source);
}

static void program_complete(const Project *project, json_t *job) {
    json_t *program = json_object_get(job, "program"), *fixed = json_array();

    FOR_EACH_PAIR (name, value, project->env)
        json_array_append_new(fixed, json_string(name));
    json_object_set_new(program, "fixed", fixed);
    json_array_insert_new(json_object_get(program, "steps"), 0,
                          json_pack("{s:O, s:O, s:s, s:s, s:b}", "file", json_object_get(job, "file"), "line",
                                    json_object_get(job, "line"), "run", prelude, "shell", "sh", "prepares", true));
    json_set_int(program, "setup_steps", json_get_int(program, "setup_steps") + 1);
}

static int autofixers_add(const Project *project, const json_t *jobs, const CiJob *lead, json_t *fixers, Error *err) {
    static Pattern odd = {.source = "[^A-Za-z0-9._-]"};

    FOR_EACH_ITEM (item, jobs) {
        CiJob job = ci_job_read(item);
        SCOPED(memory_release) char *name = xformat("job-%.50s", job.id);
        pattern_replace(&odd, "-", &name);
        if (!job.autofix || job.role != CI_JOB_CHECK || !text_equal(job.image, lead->image) ||
            json_find(fixers, "name", name) || json_array_size(fixers) == AUTOFIX_LIMIT)
            continue;
        SCOPED(json_release) json_t *own = json_deep_copy(item);
        int r = tools_provide(project, own, err);
        if (r < 0)
            return r;
        program_complete(project, own);
        SCOPED(memory_release)
        char *text = json_dumps(json_object_get(own, "program"), JSON_COMPACT), *word = text_shell_quote(text);
        if (strlen(word) < FIXER_PROGRAM_LIMIT)
            json_array_append_new(
                fixers, json_pack("{s:s, s:s, s:i, s:o}", "name", name, "use", "command", "round", 1, "run",
                                  json_sprintf("printf %%s %s >" RUNNER_FOLDER "/fixer.json && exec " RUNNER_PROGRAM
                                               " whole " RUNNER_FOLDER "/fixer.json",
                                               word)));
    }
    return 0;
}

/* What decides the result of the set-up, once the tools have their versions. */
static ObjectId setup_digest(const CiJob *job) {
    SCOPED(memory_release) char *text = json_dumps(json_object_get(job->program, "steps"), JSON_COMPACT);
    SCOPED(strings_release) Strings parts = {0};

    match_all_in("TOOL=\\S++", text, &parts);
    strings_add(&parts, job->setup_key);
    SCOPED(memory_release) char *all = strings_join(&parts, " ");
    return text_digest(all);
}

/* The shell never reaches the text after `exec`. It is there for all that reads what a set-up or a check runs. */
int job_project(const Project *project, const json_t *jobs, const json_t *job, Project **ret_project, Error *err) {
    SCOPED(json_release) json_t *own = json_deep_copy(job), *fixers = json_array();

    int r = tools_provide(project, own, err);
    CiJob view = ci_job_read(own);
    if (r < 0 || (project->default_fixers && (r = autofixers_add(project, jobs, &view, fixers, err)) < 0))
        return r;
    program_complete(project, own);

    json_t *changes =
        json_pack("{s:O, s:o, s:[{s:o, s:o}], s:s*, s:O*}", "job", own, "setup",
                  json_sprintf("exec " RUNNER_PROGRAM " setup %.16s\n%s", setup_digest(&view).hex, view.setup_text),
                  "checks", "name", json_textn(view.name, strnlen(view.name, 60)), "run",
                  json_sprintf("exec " RUNNER_PROGRAM " check\n%s", view.check_text), "rootfs", view.image, "fixers",
                  json_array_size(fixers) > 0 ? fixers : NULL);
    if (!project->timeout_usec)
        json_set_int(changes, "timeout", (view.timeout_minutes ?: DEFAULT_TIMEOUT_MINUTES) * (int64_t) USEC_PER_MINUTE);
    *ret_project = project_with(project, changes);
    return 0;
}
