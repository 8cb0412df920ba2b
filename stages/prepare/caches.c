#include "stages/prepare/caches.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/presets.h"
#include "stages/prepare/left_out.h"
#include "stages/prepare/network.h"
#include "stages/prepare/workspace.h"

/* The first of "$NAME/rest" whose variable is set. The caller frees it. */
static char *folder_find(const json_t *folders) {
    FOR_EACH_ITEM (folder, folders) {
        const char *text = json_string_value(folder) + 1, *rest = strchrnul(text, '/');
        SCOPED(memory_release) char *name = xstrndup(text, (size_t) (rest - text));
        const char *value = getenv(name);
        if (value && *value == '/')
            return xformat("%.*s%s", (int) strcspn(value, ":"), value, rest);
    }
    return NULL;
}

static bool project_has(const Strings *files, const char *patterns) {
    FOR_EACH_STRING (path, files)
        if (glob_match_words(patterns, path_name(path)))
            return true;
    return false;
}

static void cache_offer(Workspace *workspace, const json_t *cache, const Strings *files) {
    const char *variable = json_get_label(cache, "variable"), *form = json_get_label(cache, "value");
    const char *brought = json_get_label(cache, "brought"), *part = json_get_text(cache, "part");
    json_t *env = json_object_get(workspace->policy.json, "env");
    SCOPED(memory_release) char *folder = folder_find(json_object_get(cache, "folders"));

    if (!folder || json_object_get(env, variable))
        return;
    SCOPED(memory_release) char *shown = part ? path_within(folder, part) : xstrdup(folder);
    if (access(shown, R_OK) < 0 || !project_has(files, json_get_label(cache, "manifests")))
        return;
    const char *mark = strstr(form, "{}");
    SCOPED(memory_release) char *value = xformat("%.*s%s%s", (int) (mark - form), form, folder, mark + 2);
    bool offline = network_lends_caches(workspace->spec.project);
    if ((text_equal(brought, "always") || (text_equal(brought, "offline") && offline)) &&
        toolchains_expose(&workspace->policy.toolchains, shown, IGNORE_ERROR("it is then noted as left out")) >= 0) {
        json_set_text(env, variable, value);
        return;
    }
    SCOPED(memory_release) char *word = text_shell_quote(shown), *flags = xformat("--expose %s --env", word);
    SCOPED(memory_release) char *assignment = xformat("%s=%s", variable, value);
    left_out_add(workspace, shown, json_get_label(cache, "name"), flags, assignment);
}

int caches_offer(Workspace *workspace, Error *err) {
    const WorkspaceSpec *spec = &workspace->spec;
    SCOPED(strings_release) Strings files = {0};

    if (!spec->checkout || spec->project->rootfs || (spec->project->job && !spec->project->offline))
        return 0;
    int r = repo_changes(spec->repo, NULL, &spec->commit, &files, err);
    if (r < 0)
        return r;
    FOR_EACH_PRESET (cache, PRESET_CACHE)
        cache_offer(workspace, cache, &files);
    return 0;
}
