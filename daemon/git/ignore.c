/* Git itself decides, in an empty folder that holds nothing but the commit's rules. */
#include "git/ignore.h"

#include "base/fs.h"
#include "git/checkout/view.h"
#include "git/objects.h"

#define RULES_LIMIT (16 * MIB)

int rule_files_copy(Repo *repo, const ObjectId *commit, const Patch *pending, const Strings *paths, const char *file,
                    View *view, Error *err) {
    SCOPED(tree_release) git_tree *tree = NULL;
    SCOPED(strings_release) Strings names = {0};
    const char *previous = "";

    strings_add(&names, file);
    FOR_EACH_STRING (path, paths) {
        for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
            if (strncmp(path, previous, (size_t) (slash - path) + 1) != 0)
                strings_adopt(&names, xformat("%.*s/%s", (int) (slash - path), path, file));
        previous = path;
    }
    strings_sort(&names);

    int r = commit_tree(repo, commit, &tree, err);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        const PatchFile *changed = pending ? patch_find(pending, names.items[i]) : NULL;
        SCOPED(entry_release) Entry rules = changed ? entry_copy(&changed->after) : (Entry){0};
        git_oid oid;

        if (!changed && (r = tree_find(tree, names.items[i], &oid, err)) > 0 && S_ISREG(r))
            r = blob_read(repo, &oid, ENTRY_FILE, RULES_LIMIT, &rules, err);
        if (r >= 0 && S_ISREG(rules.mode) && !view->top)
            r = view_open(NULL, false, view, err);
        if (r >= 0 && S_ISREG(rules.mode))
            r = view_put(view->top, names.items[i], &rules.content, err);
        if (r < 0)
            return error_add(err, r, "cannot read '%s'", names.items[i]);
    }
    return r < 0 ? r : 0;
}

static int checkout_rules_copy(const char *top, View *view, Error *err) {
    SCOPED(view_release) View checkout = {0};
    SCOPED(memory_release) char *global = NULL, *local = NULL, *absolute = path_absolute(top);
    SCOPED(buffer_release) Buffer rules = {0};
    struct stat status;

    int r = view_open(absolute, view_has_git(absolute), &checkout, err);
    if (r >= 0)
        r = view_excludes_path(&checkout, &global, err);
    if (r >= 0 && checkout.git_dir)
        r = view_git_path(&checkout, "info/exclude", &local, err);
    if (r < 0)
        return r;
    free(view->excludes);
    view->excludes = xformat("core.excludesFile=%s", global);
    if (!local || stat(local, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    r = file_read(AT_FDCWD, local, RULES_LIMIT, &rules, err);
    return r < 0 ? r : view_put(view->git_dir, "info/exclude", &rules, err);
}

int ignore_filter(Repo *repo, const ObjectId *commit, const char *checkout_top, Strings *paths, Error *err) {
    SCOPED(strings_release) Strings untracked = {0}, ignored = {0};
    SCOPED(tree_release) git_tree *tree = NULL;
    SCOPED(view_release) View view = {0};

    int r = commit_tree(repo, commit, &tree, err);
    for (size_t i = 0; r >= 0 && i < paths->count; i++) {
        r = tree_find(tree, paths->items[i], NULL, err);
        if ((r == ENTRY_ABSENT || r == ENTRY_DIRECTORY) && path_is_clean(paths->items[i]))
            strings_add(&untracked, paths->items[i]);
    }
    if (r < 0 || untracked.count == 0)
        return r < 0 ? r : 0;
    strings_sort(&untracked);

    r = view_open(NULL, false, &view, err);
    if (r < 0)
        return r;
    view.excludes = xstrdup("core.excludesFile=/dev/null");
    r = rule_files_copy(repo, commit, NULL, &untracked, ".gitignore", &view, err);
    if (r >= 0 && checkout_top)
        r = checkout_rules_copy(checkout_top, &view, err);
    if (r >= 0)
        r = view_ignored(&view, &untracked, &ignored, err);
    if (r < 0)
        return r;
    strings_sort(&ignored);
    strings_subtract(paths, &ignored);
    return 0;
}
