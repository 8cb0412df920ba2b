#include "stages/race/recipe.h"

#include "base/quantity.h"
#include "config/config.h"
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
    project_update(project, json_pack("{s:{s:s, s:s}}", "detected", "tool", found->tool, "file", found->file));
    return 0;
}

int recipe_resolve(const Project *project, Repo *repo, const ObjectId *trusted, const char *prefix,
                   Project **ret_project, Error *err) {
    SCOPED(project_release) Project *resolved = project_new(project->json);

    int r = recipe_read(&resolved, repo, trusted, prefix, err);
    if (r >= 0 && resolved->check_count == 0)
        r = check_detect(&resolved, repo, trusted, prefix, err);
    if (r < 0)
        return r;
    if (!resolved->fixers)
        project_update(&resolved, json_pack("{s:b}", "default_fixers", true));
    *ret_project = MOVE(resolved);
    return 0;
}
