#include "stages/prepare.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/paths.h"
#include "stages/shell.h"
#include "stages/transfer.h"
#include "stages/workspace.h"

/* Whether the command is known to read nothing of the project but its manifests. */
static bool command_only_installs(const Strings *words) {
    static const char *const installers[] = {
        "npm ci",      "npm install",     "yarn install",    "pnpm install",    "pip install -r",
        "cargo fetch", "go mod download", "python3 -m venv", "pip3 install -r",
    };
    SCOPED(memory_release) char *arguments = strings_join(&(Strings){words->items + 1, words->count - 1}, " ");
    SCOPED(memory_release) char *line = xformat("%s %s", path_name(words->items[0]), arguments);

    for (size_t i = 0; i < COUNT_OF(installers); i++) {
        const char *rest = text_after(line, installers[i]);
        if (!rest || (*rest && *rest != ' '))
            continue;
        /* Any other operand may be a folder of the project, to be built and copied. */
        const char *last = words->items[words->count - 1];
        return !*rest || *last == '-' ||
               (!strchr(rest + 1, ' ') && (path_is_manifest(last) || path_is_installed(last)));
    }
    return false;
}

static bool setup_only_installs(const char *script, const Strings *changed) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    shell_split(script, &commands);
    for (size_t i = 0; i < commands.count; i++)
        if (!command_only_installs(&commands.items[i]))
            return false;
    /* An install script may have built something. */
    FOR_EACH_STRING (path, changed)
        if (!path_is_installed(path) && !path_is_lockfile(path))
            return false;
    return true;
}

static int setup_run(Workspace *workspace, const char *script, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};
    Fork *base = &workspace->base;

    int r = fork_open(workspace, workspace->pristine.name.text, base, err);
    if (r >= 0)
        r = fork_run(base, &(ForkCommand){.script = script, .part = "setup"}, &run, err);
    if (r < 0)
        return r;
    if (!fork_run_passed(&run)) {
        SCOPED(memory_release) char *how = fork_run_describe(base, &run);
        return error_set(err, -EIO, "setup %s", how);
    }
    r = sandbox_changes(base->client, base->name.text, &workspace->setup_paths, err);
    if (r < 0)
        return error_add(err, r, "cannot tell what setup changed");
    workspace->setup_only_installs = setup_only_installs(script, &workspace->setup_paths);
    r = fork_drop_ignored(base, &workspace->setup_paths, err);
    strings_sort(&workspace->setup_paths);
    return r;
}

int workspace_prepare(const WorkspaceSpec *spec, Workspace **ret_workspace, Error *err) {
    SCOPED(workspace_release) Workspace *workspace = xalloc(sizeof *workspace);
    const char *name = json_get_text(spec->project, "name"), *setup = json_get_text(spec->project, "setup");
    const Checkout *checkout = spec->checkout;

    workspace->spec = *spec;
    workspace->root = checkout ? xstrdup(checkout->top) : xformat("/work/%s", name ? name : "project");
    workspace->prefix = checkout ? checkout->prefix : "";

    int r = fork_open(workspace, NULL, &workspace->pristine, err);
    if (r >= 0 && checkout)
        r = transfer_ignored(&workspace->pristine, checkout, err);
    if (r >= 0)
        r = transfer_commit(&workspace->pristine, NULL, &spec->commit, err);
    if (r >= 0 && !text_empty(setup))
        r = setup_run(workspace, setup, err);
    if (r < 0)
        return r;
    *ret_workspace = MOVE(workspace);
    return 0;
}

void workspace_free(Workspace *workspace) {
    fork_release(&workspace->base);
    fork_release(&workspace->pristine);
    strings_release(&workspace->setup_paths);
    free(workspace->root);
    free(workspace);
}

const char *workspace_base(const Workspace *workspace) {
    return workspace->base.client ? workspace->base.name.text : workspace->pristine.name.text;
}

bool workspace_setup_reads(const Workspace *workspace, const Strings *paths) {
    if (!workspace->base.client)
        return false;
    FOR_EACH_STRING (path, paths)
        if (!workspace->setup_only_installs || path_is_manifest(path))
            return true;
    return false;
}
