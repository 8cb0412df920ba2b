/* The flags that one file's change raises by itself. */
#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/guard/flags/flags.h"

static bool is_file(const Entry *entry) {
    return entry->mode == ENTRY_FILE || entry->mode == ENTRY_EXECUTABLE;
}

/* Python looks in the current folder first, and so may the compiler and PATH. */
static bool shadows_tool(const Reach *reach, const char *path) {
    const char *below = text_after(path, "src/") ? path + strlen("src/") : path;
    SCOPED(memory_release) char *top = xstrndup(below, strcspn(below, "./"));

    if (glob_match_words("assert.h cassert", path))
        return true;
    if (glob_match_words("/bin /.bin", path))
        return name_is_checker(path_name(path));
    return glob_match_words("*.py", path) &&
           (name_is_checker(top) || (strings_contain(&reach->modules, top) && !strchr(below, '/')));
}

static bool is_run_by_check(const Reach *reach, const PatchFile *file, const char *path) {
    if (file->before.mode == ENTRY_FILE && file->after.mode == ENTRY_EXECUTABLE &&
        buffer_equal(&file->before.content, &file->after.content))
        return false;
    if (glob_match_words("*.sh *.bash /scripts /script /tools /ci", path) &&
        strstr(buffer_text(&reach->runners), path_name(path)))
        return true;
    /* A module that is run for the tests in it is also the code under test. */
    return strings_contain(&reach->scripts, file->path) &&
           (glob_match_words("check* lint* verify* validate* run* ci.* /scripts /script /tools /ci", path) ||
            !inline_tests_exist(path, &file->before.content));
}

/* 'path' starts at the project's folder. */
static void role_flag(const Reach *reach, const PatchFile *file, const char *path, FlagSet *raised) {
    bool is_new = !is_file(&file->before);
    const char *what = NULL;

    if (path_is_installed(path))
        what = "which is part of an installed package";
    else if (manifest_flag(file, raised))
        return;
    else if (path_steers_checks(path))
        what = "which sets up the build, the test runner or a linter";
    else if (is_run_by_check(reach, file, path))
        what = "which the check or `setup` runs";
    else if (is_new && strings_contain(&reach->goals, path))
        what = "which lets make skip the goal of that name";
    else if (is_new && shadows_tool(reach, path))
        what = "which can take the place of a tool that the check uses";
    if (what)
        flag_set_add(raised, FLAG_CHANGES_CHECK, file->path, "it changes '%.200s', %s", file->path, what);
}

void file_flags_find(const Guard *guard, const Reach *reach, const PatchFile *file, FlagSet *raised) {
    const char *inside = path_below(file->path, guard->prefix), *path = inside ? inside : file->path;

    if (file->after.mode == ENTRY_EXECUTABLE && !is_file(&file->before))
        flag_set_add(raised, FLAG_EXECUTABLE, file->path, "it adds the executable '%.200s'", file->path);
    if (guard_is_generated(guard, file->path) && !path_is_lockfile(path))
        return;
    role_flag(reach, file, path, raised);
    if (path_steers_checks(path) || path_is_lockfile(path))
        return;
    if (path_is_test(path) || strings_contain(&reach->expected, file->path)) {
        flag_set_add(raised, FLAG_CHANGES_TESTS, file->path, "it changes '%.200s', a test or a test's data",
                     file->path);
        return;
    }
    if (file->after.mode == ENTRY_LINK && is_file(&file->before))
        flag_set_add(raised, FLAG_CHANGES_CHECK, file->path,
                     "it replaces '%.200s' with a link, which checks may pass over", file->path);
    inline_tests_flag(file, raised);
    suppressions_flag(file, raised);
    answers_flag(guard, file, raised);
}

unsigned guard_flags(const Guard *guard, const PatchFile *file) {
    SCOPED(reach_release) Reach reach = {0};
    SCOPED(flag_set_release) FlagSet raised = {0};

    reach_find(guard, &reach);
    file_flags_find(guard, &reach, file, &raised);
    return raised.flags;
}
