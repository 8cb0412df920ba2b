/* Questions about a workspace that is prepared. */
#include "stages/prepare/workspace.h"

#include <sys/stat.h>

#include "base/quantity.h"
#include "git/survey.h"
#include "stages/common/paths.h"
#include "stages/prepare/setup.h"

const char *workspace_base(const Workspace *workspace) {
    return workspace->base.client ? workspace->base.name.text : workspace->pristine.name.text;
}

/* Without opening a file, a program learns its name and its mode. So those must be the same too. */
static bool setup_never_saw(const Workspace *workspace, Repo *repo, const ObjectId *commit, const char *path) {
    SCOPED(entry_release) Entry before = {0}, after = {0};

    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        SCOPED(memory_release) char *part = xstrndup(path, (size_t) (end - path));
        if (strings_search(&workspace->setup_opened, part))
            return false;
    }
    return commit && workspace->setup_opened.count > 0 &&
           repo_read(repo, &workspace->spec.commit, path, 16 * MIB, &before, IGNORE_ERROR("`setup` runs again")) >= 0 &&
           repo_read(repo, commit, path, 16 * MIB, &after, IGNORE_ERROR("`setup` runs again")) >= 0 &&
           S_ISREG(before.mode) && before.mode == after.mode;
}

bool workspace_setup_reads(const Workspace *workspace, const ObjectId *commit, const Strings *paths) {
    SCOPED(repo_release) Repo *repo = NULL;

    if (!workspace->base.client)
        return false;
    if (workspace->setup_failed || services_read(workspace->spec.project, workspace->prefix, paths))
        return true;
    if (repo_open(repo_path(workspace->spec.repo), &repo, IGNORE_ERROR("`setup` runs again then")) < 0)
        return true;
    FOR_EACH_STRING (path, paths)
        if (path_is_manifest(path) ||
            !(workspace->setup_only_installs || setup_never_saw(workspace, repo, commit, path)))
            return true;

    /* Another commit of a submodule may have other manifests. */
    return repo_names_submodule(repo, &workspace->spec.commit, paths);
}
