#include "stages/guard.h"

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "stages/glob.h"
#include "stages/links.h"
#include "stages/paths.h"
#include "stages/shell.h"

/* A rule that forbids holds in any letter case; one that permits holds only as written. */
static bool is_protected(const Guard *guard, const char *path) {
    return glob_match_array(json_object_get(guard->project, "protect"), path, GLOB_ANY_CASE);
}

static bool is_listed(const Guard *guard, const char *key, const char *path) {
    return glob_match_array(json_object_get(guard->project, key), path, GLOB_EXACT_CASE);
}

static bool has_control_character(const char *path) {
    for (; *path; path++)
        if ((unsigned char) *path < ' ' || *path == 0x7f)
            return true;
    return false;
}

/* What is wrong with the file, to follow "is"; or NULL. */
static const char *file_objection(const Guard *guard, const PatchFile *file) {
    const char *path = file->path;

    if (!path_is_clean(path) || (file->before.mode == ENTRY_ABSENT && has_control_character(path)))
        return "not a plain file name";
    if (path_is_gits_own(path))
        return "one of git's own files";
    if (!path_below(path, guard->prefix))
        return "outside the folder being fixed";
    if (is_protected(guard, path))
        return "protected by the configuration";
    if (is_listed(guard, "allow", path))
        return NULL;
    const char *protection = path_protection(path);
    if (protection)
        return protection;
    return entry_is_binary(&file->after) || entry_is_binary(&file->before) ? "binary" : NULL;
}

static int size_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err) {
    SCOPED(buffer_release) Buffer diff = {0};
    SCOPED(memory_release) PatchFile *borrowed = xalloc((patch->count + 1) * sizeof *borrowed);
    Patch counted = {.files = borrowed};
    size_t binary_size = 0;

    for (const PatchFile *file = patch->files; file < patch->files + patch->count; file++) {
        if (path_is_lockfile(file->path) || is_listed(guard, "generated", file->path))
            continue;
        counted.files[counted.count++] = *file;
        binary_size += entry_is_binary(&file->after) ? file->after.content.size : 0;
    }
    if (counted.count > GUARD_FILE_LIMIT) {
        *ret_reason = xformat("it changes %zu files; the limit is %d", counted.count, GUARD_FILE_LIMIT);
        return 0;
    }
    int r = patch_format(&counted, &diff, err);
    if (r >= 0 && diff.size + binary_size > GUARD_SIZE_LIMIT)
        *ret_reason =
            xformat("its diff is too large: %s, and the limit is 1 MiB", size_text(diff.size + binary_size).text);
    return r;
}

static int alias_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err) {
    SCOPED(strings_release) Strings paths = {0}, aliases = {0};

    int r = links_find_aliases(guard->repo, guard->base, patch, &paths, &aliases, err);
    for (size_t i = 0; r >= 0 && i < paths.count && !*ret_reason; i++) {
        const char *path = paths.items[i], *alias = aliases.items[i], *what = NULL;
        if (path_is_gits_own(alias))
            what = "one of git's own files";
        else if (is_protected(guard, alias))
            what = "protected by the configuration";
        else if (!is_listed(guard, "allow", alias) && !is_listed(guard, "allow", path))
            what = path_protection(alias);
        if (what)
            *ret_reason = xformat("'%.200s' is linked from '%.200s', which is %s", path, alias, what);
    }
    return r;
}

int guard_refusal(const Guard *guard, const Patch *patch, char **ret_reason, Error *err) {
    SCOPED(memory_release) char *link = NULL;

    *ret_reason = NULL;
    for (size_t i = 0; i < patch->count; i++) {
        const char *objection = file_objection(guard, &patch->files[i]);
        if (objection) {
            *ret_reason = xformat("'%.300s' is %s", patch->files[i].path, objection);
            return 0;
        }
    }
    int r = links_find_escape(guard->repo, guard->base, patch, &link, err);
    if (r < 0)
        return r;
    if (link) {
        *ret_reason = xformat("'%.300s' is a link that leaves the tree", link);
        return 0;
    }
    r = alias_refusal(guard, patch, ret_reason, err);
    return r < 0 || *ret_reason ? r : size_refusal(guard, patch, ret_reason, err);
}

static bool is_run_by_recipe(const Guard *guard, const char *path) {
    SCOPED(strings_release) Strings scripts = {0};

    shell_scripts(json_get_label(guard->project, "setup"), guard->prefix, &scripts);
    FOR_EACH_ITEM (check, json_object_get(guard->project, "checks"))
        shell_scripts(json_get_label(check, "run"), guard->prefix, &scripts);
    return strings_contain(&scripts, path);
}

/* A new file with the name of its goal makes make do nothing. */
static bool is_goal_of_check(const Guard *guard, const char *path) {
    SCOPED(shell_commands_release) ShellCommands commands = {0};

    FOR_EACH_ITEM (check, json_object_get(guard->project, "checks"))
        shell_split(json_get_label(check, "run"), &commands);
    for (const Strings *words = commands.items; words && words < commands.items + commands.count; words++) {
        if (!glob_match_words("make gmake", path_name(words->items[0])))
            continue;
        /* The usual goals count too: the one that was named may depend on them. */
        if (strings_contain(words, path) || glob_match_words("/all /check /lint", path))
            return true;
    }
    return false;
}

static size_t occurrences(const Entry *entry, const char *text) {
    size_t count = 0;

    for (const char *at = buffer_text(&entry->content); (at = strstr(at, text)); at++)
        count++;
    return count;
}

/* Rust keeps tests in the source file, by convention in a module at its end. */
static bool changes_inline_tests(const PatchFile *file) {
    if (!text_ends_with(file->path, ".rs"))
        return false;
    const char *module = strstr(buffer_text(&file->before.content), "#[cfg(test)]\nmod ");
    return (module && !strstr(buffer_text(&file->after.content), module)) ||
           occurrences(&file->after, "#[test]") < occurrences(&file->before, "#[test]") ||
           occurrences(&file->after, "#[ignore") > occurrences(&file->before, "#[ignore");
}

unsigned guard_doubts(const Guard *guard, const PatchFile *file) {
    const char *inside = path_below(file->path, guard->prefix), *path = inside ? inside : file->path;
    bool was_a_file = file->before.mode == ENTRY_FILE || file->before.mode == ENTRY_EXECUTABLE;
    unsigned flags = file->after.mode == ENTRY_EXECUTABLE && !was_a_file ? FLAG_EXECUTABLE : 0;

    if (is_listed(guard, "generated", file->path))
        return flags;
    if (path_steers_checks(path))
        return flags | FLAG_CHANGES_CHECK;
    if (is_run_by_recipe(guard, file->path) || (!was_a_file && is_goal_of_check(guard, path)))
        flags |= FLAG_CHANGES_CHECK;
    return path_is_test(path) || changes_inline_tests(file) ? flags | FLAG_CHANGES_TESTS : flags;
}

json_t *flags_to_json(unsigned flags) {
    static const char *const names[] = {"changes-tests", "changes-check", "executable", "revert"};
    json_t *array = json_array();

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (flags & 1U << i)
            json_array_append_new(array, json_string(names[i]));
    return array;
}
