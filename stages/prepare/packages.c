#include "stages/prepare/packages.h"

#include <ctype.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/common/lockfiles.h"
#include "stages/common/paths.h"
#include "stages/common/presets.h"
#include "stages/common/shell.h"
#include "stages/prepare/detect.h"
#include "stages/prepare/versions.h"
#include "stages/prepare/workspace.h"

#define LOCKFILE_LIMIT (32 * MIB)
enum { PIP_FILE_LIMIT = 16, LOCK_ENTRY_SPAN = 48 };

static bool project_read(const Fork *fork, const char *name, Buffer *out) {
    return path_is_clean(name) &&
           detect_read(fork->repo, &fork->workspace->spec.commit, fork->workspace->prefix, name, out);
}

static void pip_file_add(const Fork *fork, const char *folder, const char *name, Strings *out) {
    SCOPED(memory_release)
    char *path = path_within(text_equal(folder, ".") ? "" : folder, text_after(name, "./") ?: name);
    SCOPED(buffer_release) Buffer text = {0};

    if (out->count < PIP_FILE_LIMIT && !strings_contain(out, path) && project_read(fork, path, &text))
        strings_add(out, path);
}

/* The lines of a requirements file that are options read well enough as shell. */
static void pip_files_named(const Fork *fork, const char *text, const char *folder, const char *option, Strings *out) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    shell_split(text, &commands);
    for (size_t i = 0; i < commands.count; i++)
        for (char **word = commands.items[i].items; word[0] && word[1]; word++)
            if (text_equal(*word, option) || text_equal(*word, option[1] == 'c' ? "--constraint" : "--requirement"))
                pip_file_add(fork, folder, word[1], out);
}

void pip_files_find(const Fork *fork, Strings *out) {
    const Project *project = fork->workspace->spec.project;
    const char *setup = project->setup;

    pip_file_add(fork, ".", json_get_label(project->env, "PIP_CONSTRAINT"), out);
    pip_files_named(fork, setup, ".", "-c", out);
    pip_files_named(fork, setup, ".", "-r", out);
    if (out->count == 0) {
        pip_file_add(fork, ".", "requirements.txt", out);
        pip_file_add(fork, ".", "requirements-dev.txt", out);
    }
    for (size_t i = 0; i < out->count; i++) {
        SCOPED(buffer_release) Buffer text = {0};
        SCOPED(memory_release) char *folder = path_parent(out->items[i]);
        (void) project_read(fork, out->items[i], &text);
        pip_files_named(fork, buffer_text(&text), folder, "-c", out);
        pip_files_named(fork, buffer_text(&text), folder, "-r", out);
    }
    pip_file_add(fork, ".", "pyproject.toml", out);
}

void registry_options_find(const Fork *fork, const char *ecosystem, Strings *out) {
    const json_t *preset = preset_named(PRESET_ECOSYSTEM, ecosystem);
    SCOPED(shell_commands_release) ShellCommands commands = {0};
    SCOPED(strings_release) Strings files = {0};

    shell_split(fork->workspace->spec.project->setup, &commands);
    if (commands.count == 0)
        FOR_EACH_CHECK (check, fork->workspace->spec.project)
            shell_split(check->run, &commands);
    if (text_equal(ecosystem, "pip"))
        pip_files_find(fork, &files);
    FOR_EACH_STRING (name, &files) {
        SCOPED(buffer_release) Buffer text = {0};
        if (!text_ends_with(name, ".toml") && project_read(fork, name, &text))
            shell_split(buffer_text(&text), &commands);
    }
    for (size_t i = 0; i < commands.count; i++) {
        const Strings *words = &commands.items[i];
        if (*words->items[0] == '-' || text_after(path_name(words->items[0]), ecosystem) ||
            strings_contain(words, ecosystem) ||
            json_has_string(json_object_get(preset, "tools"), path_name(words->items[0])))
            preset_options_take(preset, words->items, out);
    }
}

bool manifests_read(const Fork *fork, Buffer *out) {
    SCOPED(strings_release) Strings names = {0};
    bool found = false;

    pip_files_find(fork, &names);
    FOR_EACH_PRESET (preset, PRESET_ECOSYSTEM)
        json_to_strings(json_object_get(preset, "manifests"), &names);
    FOR_EACH_STRING (name, &names) {
        found |= project_read(fork, name, out);
        buffer_puts(out, "\n");
    }
    return found;
}

static bool is_name_letter(char letter) {
    return isalnum((unsigned char) letter) || letter == '_' || letter == '-';
}

/* The next place from 'at' on where the name stands as a word, or NULL. */
static const char *word_find(const Buffer *text, const char *at, const char *name) {
    const char *start = buffer_text(text);

    for (; (at = strcasestr(at, name)); at++)
        if ((at == start || !is_name_letter(at[-1])) && !is_name_letter(at[strlen(name)]))
            return at;
    return NULL;
}

void ecosystem_lockfiles(const char *ecosystem, Strings *out) {
    FOR_EACH_ITEM (kind, lockfile_kinds())
        if (text_equal(json_get_text(kind, "ecosystem"), ecosystem))
            strings_split(out, json_get_label(kind, "files"), strlen(json_get_label(kind, "files")), ' ');
}

bool package_is_locked(const Fork *fork, const char *ecosystem, const char *name, const char *version) {
    SCOPED(strings_release) Strings files = {0};

    ecosystem_lockfiles(ecosystem, &files);
    FOR_EACH_STRING (file, &files) {
        SCOPED(memory_release) char *path = path_within(fork->workspace->prefix, file);
        SCOPED(entry_release) Entry lock = {0};
        (void) repo_read(fork->repo, &fork->workspace->spec.commit, path, LOCKFILE_LIMIT, &lock,
                         IGNORE_ERROR("it counts as missing"));
        for (const char *at = buffer_text(&lock.content); (at = word_find(&lock.content, at, name)); at++)
            if (memmem(at, strnlen(at, strlen(name) + LOCK_ENTRY_SPAN + strlen(version)), version, strlen(version)))
                return true;
    }
    return false;
}

static int mention_weigh(const Buffer *text, const char *name) {
    int weight = 0;

    for (const char *at = buffer_text(text); weight < 2 && (at = word_find(text, at, name)); at++)
        weight = at > text->data && at[-1] == '/' ? 2 : 1;
    return weight;
}

int package_mention(const Buffer *text, const char *name) {
    SCOPED(memory_release) char *module = xstrdup(name);

    int weight = mention_weigh(text, name);
    for (const char *mark = "_."; *mark && weight == 0 && strchr(name, '-'); mark++) {
        for (size_t i = 0; name[i]; i++)
            module[i] = (char) (name[i] == '-' ? *mark : name[i]);
        weight = mention_weigh(text, module);
    }
    return weight;
}

static int versions_order(const void *a, const void *b, void *ecosystem) {
    return version_compare(ecosystem, *(char *const *) a, *(char *const *) b);
}

int registry_releases(Fork *fork, const char *ecosystem, const char *name, Strings *out, Error *err) {
    const char *script = json_get_text(preset_named(PRESET_ECOSYSTEM, ecosystem), "releases");
    SCOPED(strings_release) Strings arguments = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    if (!script)
        return 0;
    strings_add(&arguments, name);
    registry_options_find(fork, ecosystem, &arguments);
    int r =
        fork_run(fork, &(ForkCommand){.script = script, .arguments = (const char *const *) arguments.items}, &run, err);
    if (r < 0 || !fork_run_passed(&run))
        return r;
    for (const char *at = buffer_text(&run.log); *at; at += strspn(at, " \r\n\",[]")) {
        SCOPED(memory_release) char *word = xstrndup(at, strcspn(at, " \r\n\",[]"));
        if (version_is_valid(word) && !word[strspn(word, "v0123456789.")])
            strings_add(out, word);
        at += strlen(word);
    }
    if (out->count > 0)
        qsort_r(out->items, out->count, sizeof *out->items, versions_order, (void *) ecosystem);
    return 0;
}

int registry_warning(Fork *fork, const json_t *package, const char *version, char **ret_warning, bool *ret_answered,
                     Error *err) {
    static const char mark[] = "withdrawn: ";
    const char *ecosystem = json_get_label(package, "ecosystem");
    SCOPED(strings_release) Strings arguments = {0}, lines = {0};
    SCOPED(fork_run_release) ForkRun run = {0};

    strings_add(&arguments, json_get_label(package, "name"));
    strings_add(&arguments, version);
    registry_options_find(fork, ecosystem, &arguments);
    SCOPED(memory_release) char *text = preset_script(preset_named(PRESET_ECOSYSTEM, ecosystem), "warning");
    int r =
        fork_run(fork, &(ForkCommand){.script = text, .arguments = (const char *const *) arguments.items}, &run, err);
    if (r < 0)
        return r;
    *ret_answered = fork_run_passed(&run);
    if (!*ret_answered) {
        SCOPED(memory_release) char *how = fork_run_describe(fork, &run);
        *ret_warning = xformat("about which its registry could not be asked: %s %s", ecosystem, how);
        return 0;
    }
    strings_split(&lines, buffer_text(&run.log), run.log.size, '\n');
    FOR_EACH_STRING (line, &lines)
        if (!*ret_warning && text_after(line, mark))
            *ret_warning = xformat("of which its registry says: %.300s", text_after(line, mark));
    return 0;
}
