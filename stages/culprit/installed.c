#include "stages/culprit/installed.h"

#include <stdio.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/lockfiles.h"
#include "stages/common/paths.h"
#include "stages/common/requirements.h"
#include "stages/prepare/setup.h"

#define FILE_LIMIT (64 * MIB)

/* `setup` may count on a virtual environment and its installer, so those stay. */
#define FOR_EACH_FOLDER                                                                                                \
    "packages() { find \"./$folder\"/lib/python*/site-packages -mindepth 1 -maxdepth 1 ! -name pip ! -name 'pip-*' "   \
    "! -name 'setuptools*' ! -name pkg_resources ! -name '*distutils*' ! -name '_virtualenv*' ! -name __pycache__ "    \
    "\"$@\"; }\n"                                                                                                      \
    "for folder; do if [ -f \"./$folder/pyvenv.cfg\" ]; then "

static const char empty_script[] =
    FOR_EACH_FOLDER "packages -exec rm -rf {} +; else rm -rf \"./$folder\"; fi || exit; done";
static const char refilled_script[] =
    FOR_EACH_FOLDER "packages | grep -q .; else [ -e \"./$folder\" ]; fi || exit; done";

void installed_release(Installed *installed) {
    workspace_close(&installed->emptied);
    strings_release(&installed->folders);
    json_release(&installed->kinds);
}

/* Whether it lies in the project's folder, or directly in one above it. */
static bool path_bears_on(const char *path, const char *prefix) {
    SCOPED(memory_release) char *folder = xstrndup(path, (size_t) (path_name(path) - path));
    SCOPED(memory_release) char *project = path_within(prefix, "");

    return text_after(folder, project) || text_after(project, folder);
}

/* Notes each kind whose "installs" match, and returns whether there was one. */
static bool kinds_match(Installed *installed, const char *name) {
    size_t known = json_array_size(installed->kinds);

    FOR_EACH_ITEM (kind, lockfile_kinds())
        if (glob_match_words(json_get_label(kind, "installs"), name))
            json_array_append(installed->kinds, kind);
    return json_array_size(installed->kinds) > known;
}

static int folders_survey(Installed *installed, Error *err) {
    const Workspace *workspace = installed->workspace;
    const Checkout *checkout = workspace->spec.checkout;
    SCOPED(strings_release) Strings ignored = {0};

    int r = checkout_ignored(checkout, &ignored, err);
    if (r < 0)
        return r;
    installed->kinds = json_array();
    FOR_EACH_STRING (entry, &ignored) {
        /* An environment that ignores itself is listed by what is in it. */
        SCOPED(memory_release)
        char *folder = text_ends_with(entry, "/pyvenv.cfg")
                           ? path_parent(entry)
                           : xstrndup(entry, strlen(entry) - text_ends_with(entry, "/"));
        SCOPED(memory_release) char *path = path_within(checkout->top, folder);
        SCOPED(strings_release) Strings names = {0};

        if (!path_bears_on(folder, workspace->prefix) || path_is_cache(folder))
            continue;
        bool found = kinds_match(installed, path_name(folder));
        if (!found)
            (void) directory_list(AT_FDCWD, path, &names, IGNORE_ERROR("it may be a file"));
        for (size_t i = 0; i < names.count && !found; i++) {
            SCOPED(memory_release) char *inside = path_within(path_name(folder), names.items[i]);
            found = kinds_match(installed, inside);
        }
        if (found)
            strings_add(&installed->folders, folder);
    }
    /* Sandboxes also see the caller's environment, wherever it lies. */
    if (getenv("VIRTUAL_ENV") && !*workspace->spec.project->setup)
        (void) kinds_match(installed, "active/pyvenv.cfg");
    return 0;
}

static bool path_is_read(const Installed *installed, const char *path) {
    FOR_EACH_ITEM (kind, installed->kinds)
        if (lockfile_kind_reads(kind, path) || glob_match_words(json_get_label(kind, "files"), path_name(path)))
            return path_bears_on(path, installed->workspace->prefix);
    return false;
}

int installed_differs(Installed *installed, const ObjectId *commit, Error *err) {
    const WorkspaceSpec *spec = &installed->workspace->spec;
    SCOPED(strings_release) Strings paths = {0};

    int r = spec->checkout && !installed->kinds ? folders_survey(installed, err) : 0;
    if (r >= 0 && json_array_size(installed->kinds) > 0)
        r = repo_changes(installed->repo, commit, &spec->commit, &paths, err);
    for (size_t i = 0; r >= 0 && i < paths.count; i++) {
        SCOPED(entry_release) Entry then = {0}, now = {0};

        if (!path_is_read(installed, paths.items[i]))
            continue;
        r = repo_read(installed->repo, commit, paths.items[i], FILE_LIMIT, &then, err);
        if (r >= 0)
            r = repo_read(installed->repo, &spec->commit, paths.items[i], FILE_LIMIT, &now, err);
        if (r >= 0 && requirements_differ(&(PatchFile){paths.items[i], then, now}, OWN_VERSION_IGNORED))
            return 1;
    }
    return r;
}

/* Returns 1 if it passed. */
static int folders_run(const Installed *installed, Fork *fork, const char *script, Error *err) {
    ForkCommand command = {script, (const char *const *) installed->folders.items, .at_top = true, .offline = true};
    SCOPED(fork_run_release) ForkRun run = {0};

    int r = fork_run(fork, &command, &run, err);
    return r < 0 ? r : fork_run_passed(&run);
}

static int emptied_prepare(Installed *installed, Error *err) {
    const Workspace *workspace = installed->workspace;
    SCOPED(memory_release) char *names = strings_join(&installed->folders, ", ");
    Workspace *emptied = &installed->emptied;

    if (!*workspace->spec.project->setup)
        return error_set(err, -ENOENT, "there is no `setup` to install those");
    FOR_EACH_CHECK (check, workspace->spec.project)
        if (check->rootfs)
            return error_set(err, -ENOTSUP, "a check with its own `rootfs` always gets the checkout's");
    *emptied = workspace_derive(workspace);
    int r = fork_open(emptied, workspace->pristine.name.text, &emptied->pristine, err);
    if (r >= 0 && (r = folders_run(installed, &emptied->pristine, empty_script, err)) == 0)
        return error_set(err, -EIO, "%.200s could not be emptied", names);
    if (r >= 0 && (r = setup_run(emptied, err)) < 0)
        return error_add(err, r, "they cannot be installed from nothing");
    /* A `setup` that finds today's lockfile out of step installs nothing today, and is the very thing under test. */
    if (r >= 0 && !emptied->setup_failed && (r = folders_run(installed, &emptied->base, refilled_script, err)) == 0)
        return error_set(err, -ENOENT, "`setup` does not install all of %.200s", names);
    return r;
}

const Workspace *installed_afresh(Installed *installed) {
    Error err = {0};

    if (!installed->tried && emptied_prepare(installed, &err) < 0)
        snprintf(installed->obstacle, sizeof installed->obstacle, "%.399s", err.message);
    installed->tried = true;
    return *installed->obstacle ? NULL : &installed->emptied;
}
