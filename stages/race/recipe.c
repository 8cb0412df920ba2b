#include "stages/race/recipe.h"

#include "base/quantity.h"
#include "base/text.h"
#include "config/config.h"
#include "stages/ci/ci.h"
#include "stages/common/paths.h"
#include "stages/fixers/fixer.h"
#include "stages/prepare/detect.h"

#define RECIPE_LIMIT (64 * KIB)

int recipe_read(Project **project, Repo *repo, const ObjectId *trusted, const char *prefix, Error *err) {
    SCOPED(memory_release) char *path = path_within(prefix, ".darn.yaml");
    SCOPED(entry_release) Entry file = {0};
    SCOPED(json_release) json_t *recipe = NULL;

    int r = repo_read(repo, trusted, path, RECIPE_LIMIT, &file, err);
    if (r == -EFBIG)
        return error_set(err, -EINVAL, "%s is larger than %s", path, size_text(RECIPE_LIMIT).text);
    if (r < 0 || file.mode == ENTRY_ABSENT)
        return r;
    if (file.mode != ENTRY_FILE && file.mode != ENTRY_EXECUTABLE)
        return error_set(err, -EINVAL, "%s is not a regular file", path);
    if (config_parse_recipe(path, &file.content, fixer_kind_at, &recipe, err) < 0)
        return -EINVAL;
    json_object_update(recipe, (*project)->json);
    project_update(project, MOVE(recipe));
    return 0;
}

static int check_detect(Project **project, Repo *repo, const ObjectId *trusted, const char *prefix, Error *err) {
    const Detection *found = detect_check(repo, trusted, prefix);

    if (!found)
        return error_set(err, -EINVAL,
                         "no check is given, and the project is not one for make, CMake, npm, pytest, cargo or go; "
                         "name one with %s",
                         project_is_configured(*project) ? "'check:' in the configuration or in .darn.yaml"
                                                         : "--check CMD, or with 'check:' in .darn.yaml");
    project_update(project, checks_of_command(found->run));
    project_update(project, json_pack("{s:{s:s, s:s, s:s*}}", "detected", "tool", found->tool, "file", found->file,
                                      "unread", *prefix ? NULL : ci_unread_file(repo, trusted)));
    return 0;
}

static int names_check(const json_t *jobs, const json_t *names, Error *err) {
    SCOPED(strings_release) Strings known = {0};

    FOR_EACH_ITEM (job, jobs)
        strings_add(&known, ci_job_read(job).name);
    FOR_EACH_ITEM (name, names) {
        SCOPED(json_release) json_t *found = json_array();
        ci_jobs_named(jobs, json_string_value(name), NULL, found);
        if (known.count == 0)
            return error_set(err, -EINVAL,
                             "--job is for a repository that has files for GitHub, Gitea, Forgejo or GitLab CI");
        if (json_array_size(found) == 0)
            return error_set(err, -EINVAL, "CI has no job '%.100s'; did you mean '%s'?", json_string_value(name),
                             text_nearest(json_string_value(name), &known));
    }
    return 0;
}

/* CI's jobs are the checks unless something else is said. They run in the repository's top. */
static int jobs_adopt(Project **project, Repo *repo, const ObjectId *trusted, const char *prefix, Error *err) {
    const Project *given = *project;
    const json_t *only = json_object_get(given->job_choice, "only");

    if (only && *prefix)
        return error_set(err, -EINVAL, "--job is for the top folder of a repository");
    if (!only && (*prefix || given->check_count > 0 || json_object_get(given->json, "setup")))
        return 0;
    CiSource source = {repo, trusted, "", "/", NULL, given->branch, given->forge.repo, given->forge.type, NULL};
    SCOPED(json_release) json_t *jobs = ci_jobs_read(&source);
    int r = names_check(jobs, only, err);
    if (r >= 0 && (only || ci_jobs_check(jobs)))
        project_update(project, json_pack("{s:b, s:n, s:n}", "uses_jobs", true, "checks", "setup"));
    return r;
}

int recipe_resolve(const Project *project, Repo *repo, const ObjectId *trusted, const char *prefix,
                   Project **ret_project, Error *err) {
    SCOPED(project_release) Project *resolved = project_new(project->json);

    int r = recipe_read(&resolved, repo, trusted, prefix, err);
    if (r >= 0)
        r = jobs_adopt(&resolved, repo, trusted, prefix, err);
    if (r >= 0 && resolved->check_count == 0 && !resolved->uses_jobs)
        r = check_detect(&resolved, repo, trusted, prefix, err);
    if (r < 0)
        return r;
    if (!resolved->fixers)
        project_update(&resolved, json_pack("{s:b}", "default_fixers", true));
    *ret_project = MOVE(resolved);
    return 0;
}
