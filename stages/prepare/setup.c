#include "stages/prepare/setup.h"

#include <ctype.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/common/shell.h"
#include "stages/prepare/detect.h"
#include "stages/prepare/versions.h"

#define OPENED_FILE "/tmp/.darn-opened"
#define OPENED_LIMIT (16 * MIB)

static bool project_read(const Workspace *workspace, const char *name, Buffer *out) {
    return detect_read(workspace->spec.repo, &workspace->spec.commit, workspace->prefix, text_after(name, "./") ?: name,
                       out);
}

/* Only a package of an index passes: any other line may name a file or folder of the project. */
static bool requirement_is_plain(const char *line) {
    line += strspn(line, " \t");
    SCOPED(memory_release) char *text = xstrndup(line, strcspn(line, "#\r"));

    if (!*text || text_after(text, "--hash") || text_after(text, "--index-url http") ||
        text_after(text, "--extra-index-url http"))
        return true;
    return isalnum((unsigned char) *text) && !strpbrk(text, "/@$") && !strstr(text, ".tar") && !strstr(text, ".zip");
}

static bool requirements_are_plain(const Workspace *workspace, const char *name) {
    SCOPED(buffer_release) Buffer text = {0};
    SCOPED(strings_release) Strings lines = {0};

    if (!name || !path_is_manifest(name) || !project_read(workspace, name, &text))
        return false;
    strings_split(&lines, text.data, text.size, '\n');
    FOR_EACH_STRING (line, &lines)
        if (!requirement_is_plain(line))
            return false;
    return true;
}

static bool pip_only_installs(const Workspace *workspace, char *const *operands) {
    for (; *operands; operands++) {
        if (text_equal(*operands, "-r") || text_equal(*operands, "-c")) {
            if (!requirements_are_plain(workspace, *++operands))
                return false;
        } else if (**operands != '-'
                       ? !requirement_is_plain(*operands) || strstr(*operands, ".whl")
                       : !glob_match_words("-q -qq -U --quiet --upgrade --user --no-deps --no-index --no-cache-dir "
                                           "--require-hashes --disable-pip-version-check --break-system-packages",
                                           *operands)) {
            return false;
        }
    }
    return true;
}

/* An install script can read any file, also that of a workspace, and a dependency on a folder may be a copy of it. */
static bool package_is_plain(const Workspace *workspace) {
    static const char *const signs[] = {"install\"", "prepare\"", "\"prepublish\"", "file:", "\"workspaces\""};
    static const char *const groups[] = {"dependencies", "devDependencies", "optionalDependencies"};
    SCOPED(buffer_release) Buffer text = {0};

    if (project_read(workspace, "pnpm-workspace.yaml", &text) || project_read(workspace, "binding.gyp", &text) ||
        !project_read(workspace, "package.json", &text))
        return false;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(buffer_text(&text), signs[i]))
            return false;
    SCOPED(json_release) json_t *package = json_loads(buffer_text(&text), 0, NULL);
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        FOR_EACH_PAIR (name, version, json_object_get(package, groups[i]))
            if (strspn(json_string_value(version) ?: "", "./") > 0)
                return false;
    return true;
}

/* Options that name no other folder or file to read, and the place of a virtual environment. */
static bool operands_are_plain(char *const *operands) {
    for (; *operands; operands++) {
        const char *word = *operands;
        bool has_value = strchr(word, '=') && !text_after(word, "--omit=") && !text_after(word, "--include=");
        if (*word == '-' ? has_value : !text_equal(word, ".venv"))
            return false;
    }
    return true;
}

/* Whether the command is known to read nothing of the project but its manifests. */
static bool command_only_installs(const Workspace *workspace, const Strings *words) {
    SCOPED(memory_release) char *line = xformat("%s %s", path_name(words->items[0]), words->items[1] ?: "");
    char *const *rest = words->items + 2;

    if (words->count < 2)
        return false;
    if (text_equal(line, "runner setup") || text_equal(line, "corepack enable"))
        return true;
    if (MATCHES("^python3? -m$", line, NULL) && words->count > 3 && text_equal(rest[0], "pip") &&
        text_equal(rest[1], "install"))
        return pip_only_installs(workspace, rest + 2);
    if (text_equal(line, "pip install") || text_equal(line, "pip3 install"))
        return pip_only_installs(workspace, rest);
    if (text_equal(line, "npm ci") || text_equal(line, "npm install") || text_equal(line, "yarn install") ||
        text_equal(line, "pnpm install"))
        return operands_are_plain(rest) && package_is_plain(workspace);
    if ((text_equal(line, "go mod") && text_equal(*rest, "download")) ||
        (text_equal(line, "python3 -m") && text_equal(*rest, "venv")))
        return operands_are_plain(rest + 1);
    return text_equal(line, "cargo fetch") && operands_are_plain(rest);
}

bool setup_looks_like_install(const Workspace *workspace) {
    const char *script = workspace->spec.project->setup;
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    /* Such a variable can name more files to read. */
    if (strstr(script, "PIP_") || json_object_get(workspace->spec.project->env, "PIP_CONSTRAINT"))
        return false;
    shell_split(script, &commands);
    for (size_t i = 0; i < commands.count; i++)
        if (!command_only_installs(workspace, &commands.items[i]))
            return false;
    return true;
}

/* An install script may have built something, and pip marks what it built from a folder. */
static bool only_installed(const Strings *changed) {
    FOR_EACH_STRING (path, changed)
        if ((!path_is_installed(path) && !path_is_lockfile(path)) || text_ends_with(path, "/direct_url.json"))
            return false;
    return true;
}

/* What an `init` or a `seed` leaves belongs to the base, as the result of `setup` does. */
static bool service_initialises(const json_t *service) {
    return json_object_get(service, "init") || json_object_get(service, "seed");
}

bool services_read(const Project *project, const char *prefix, const Strings *paths) {
    FOR_EACH_ITEM (service, project->services) {
        const json_t *inputs = json_object_get(service, "inputs");
        for (size_t i = 0; service_initialises(service) && i < paths->count; i++) {
            const char *inside = *prefix ? path_below(paths->items[i], prefix) : paths->items[i];
            if (!inputs || (inside && glob_match_array(inputs, inside, GLOB_EXACT_CASE)))
                return true;
        }
    }
    return false;
}

static bool services_are_due(const WorkspaceSpec *spec) {
    FOR_EACH_ITEM (service, spec->project->services)
        if (service_initialises(service))
            return !spec->late_services;
    return false;
}

bool setup_is_needed(const WorkspaceSpec *spec) {
    return *spec->project->setup || services_are_due(spec);
}

/* Later services stay down: what the project's own server writes as it starts must come from the code under test. */
static int services_prepare(Workspace *workspace, Error *err) {
    const ForkCommand command = {.script = ":", .part = "setup", .offline = true, .services = SERVICES_INITIALISED};
    Fork *base = &workspace->base;

    int r = fork_require(base, &command, -ESRCH, "the check", err);
    return r < 0 ? r : sandbox_changes(base->client, base->name.text, &workspace->setup_paths, err);
}

/* A job's services are up from its first step. */
ForkCommand setup_command(const Project *project, const char *part) {
    return (ForkCommand){project->setup, .part = part, .is_setup = true,
                         .services =
                             json_object_get(project->job, "services") ? SERVICES_REQUIRED : SERVICES_UNTOUCHED};
}

/* git reads files from its own store, and make goes by their times. */
static int opened_read(Workspace *workspace, Error *err) {
    SCOPED(buffer_release) Buffer listing = {0};
    SCOPED(strings_release) Strings paths = {0};

    if (workspace->setup_failed ||
        match_text("\\b(?:git(?! config| submodule)|make|ninja|find|stat|rsync|ln|cp -\\w*l)\\b|git\\+file",
                   workspace->spec.project->setup))
        return 0;
    int r = fork_output(&workspace->base, "cat " OPENED_FILE " && rm " OPENED_FILE, OPENED_LIMIT, &listing, err);
    strings_split(&paths, listing.data, listing.size, '\0');
    if (r != 0 || paths.count == 0 || !text_equal(paths.items[paths.count - 1], "end"))
        return r;
    strings_add(&workspace->setup_opened, "");
    FOR_EACH_STRING (path, &paths)
        strings_add(&workspace->setup_opened, path_below(path, workspace->root) ?: "");
    strings_extend(&workspace->setup_opened, &workspace->setup_paths);
    strings_sort(&workspace->setup_opened);
    return 0;
}

int setup_run(Workspace *workspace, Error *err) {
    SCOPED(fork_run_release) ForkRun run = {0};
    ForkCommand command = setup_command(workspace->spec.project, "setup");
    Fork *base = &workspace->base;

    command.wrapper = &(Strings){(char *[]){SANDBOX_HELPER, "opened", OPENED_FILE, workspace->root, NULL}, .count = 4};
    int r = fork_open(workspace, workspace->pristine.name.text, base, err);
    workspace->setup_began_usec = realtime_usec();
    if (r >= 0)
        r = fork_run(base, &command, &run, err);
    if (r < 0)
        return r;
    workspace->setup_usec = run.result.duration_usec;
    gateway_release(&base->gateway);
    workspace->setup_failed = !fork_run_passed(&run);
    if (workspace->setup_failed && (run.result.end != SANDBOX_EXITED || !ecosystem_out_of_step(&run.log))) {
        SCOPED(memory_release) char *how = fork_run_describe(base, &run);
        return error_set(err, -EIO, "setup %s", how);
    }
    r = sandbox_changes(base->client, base->name.text, &workspace->setup_paths, err);
    if (r < 0)
        return error_add(err, r, "cannot tell what setup changed");
    workspace->setup_only_installs = only_installed(&workspace->setup_paths) && setup_looks_like_install(workspace);
    if (!workspace->setup_failed && services_are_due(&workspace->spec) && (r = services_prepare(workspace, err)) < 0)
        return r;
    r = fork_drop_ignored(base, &workspace->setup_paths, err);
    strings_sort(&workspace->setup_paths);
    return r < 0 || workspace->setup_only_installs ? r : opened_read(workspace, err);
}
