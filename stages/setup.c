#include "stages/setup.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/detect.h"
#include "stages/paths.h"
#include "stages/shell.h"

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

/* An install script can read any file, and a dependency on a folder may be a copy of it. */
static bool manifest_reads_project(const Workspace *workspace, const char *name) {
    static const char *const signs[] = {"install\":", "\"prepare\":", "file:", "\n.", "\n-e", "\n--editable"};
    SCOPED(buffer_release) Buffer text = {0};

    buffer_puts(&text, "\n");
    (void) detect_read(workspace->spec.repo, &workspace->spec.commit, workspace->prefix, name, &text);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(text.data, signs[i]))
            return true;
    return false;
}

bool setup_looks_like_install(const Workspace *workspace) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    shell_split(json_get_label(workspace->spec.project, "setup"), &commands);
    for (size_t i = 0; i < commands.count; i++) {
        const Strings *words = &commands.items[i];
        const char *last = words->items[words->count - 1];
        if (!command_only_installs(words) ||
            manifest_reads_project(workspace,
                                   strings_contain(words, "-r") ? text_after(last, "./") ?: last : "package.json"))
            return false;
    }
    return true;
}

/* An install script may have built something, and pip marks what it built from a folder. */
static bool only_installed(const Strings *changed) {
    FOR_EACH_STRING (path, changed)
        if ((!path_is_installed(path) && !path_is_lockfile(path)) || text_ends_with(path, "/direct_url.json"))
            return false;
    return true;
}

int setup_run(Workspace *workspace, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};
    ForkCommand command = {.script = json_get_label(workspace->spec.project, "setup"), .part = "setup"};
    Fork *base = &workspace->base;

    int r = fork_open(workspace, workspace->pristine.name.text, base, err);
    if (r >= 0)
        r = fork_run(base, &command, &run, err);
    if (r < 0)
        return r;
    gateway_release(&base->gateway);
    if (!fork_run_passed(&run)) {
        SCOPED(memory_release) char *how = fork_run_describe(base, &run);
        return error_set(err, -EIO, "setup %s", how);
    }
    r = sandbox_changes(base->client, base->name.text, &workspace->setup_paths, err);
    if (r < 0)
        return error_add(err, r, "cannot tell what setup changed");
    workspace->setup_only_installs = only_installed(&workspace->setup_paths) && setup_looks_like_install(workspace);
    r = fork_drop_ignored(base, &workspace->setup_paths, err);
    strings_sort(&workspace->setup_paths);
    return r;
}
