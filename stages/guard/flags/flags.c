#include "stages/guard/flags/flags.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"

enum { REASON_LIMIT = 50 };

void flag_set_add(FlagSet *flag_set, Flag flag, const char *path, const char *format, ...) {
    SCOPED(json_release) json_t *file = json_text(path);
    va_list args;

    flag_set->flags |= flag;
    if (!flag_set->reasons)
        flag_set->reasons = json_array();
    FOR_EACH_ITEM (reason, flag_set->reasons)
        if (text_equal(json_get_text(reason, "flag"), flag_name(flag)) &&
            json_equal(json_object_get(reason, "file"), file))
            return;
    if (json_array_size(flag_set->reasons) >= REASON_LIMIT)
        return;
    va_start(args, format);
    SCOPED(memory_release) char *raw = xformat_list(format, args);
    va_end(args);
    SCOPED(memory_release) char *text = text_printable(raw, strlen(raw), false);
    json_array_append_new(flag_set->reasons, json_pack("{s:s, s:O, s:o}", "flag", flag_name(flag), "file", file,
                                                       "reason", json_text(text)));
}

void flag_set_merge(FlagSet *flag_set, const json_t *reasons) {
    FOR_EACH_ITEM (reason, reasons)
        for (unsigned flag = 1; flag <= FLAG_LAST; flag <<= 1)
            if (text_equal(json_get_text(reason, "flag"), flag_name(flag)))
                flag_set_add(flag_set, flag, json_get_text(reason, "file"), "%.1000s",
                             json_get_label(reason, "reason"));
}

void flag_set_release(FlagSet *flag_set) {
    json_release(&flag_set->reasons);
    flag_set->flags = 0;
}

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
static void role_flag(const Reach *reach, const PatchFile *file, const char *path, FlagSet *flag_set) {
    bool is_new = !is_file(&file->before);
    const char *what = NULL;

    if (path_is_installed(path))
        what = "which is part of an installed package";
    else if (manifest_flag(file, flag_set))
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
        flag_set_add(flag_set, FLAG_CHANGES_CHECK, file->path, "it changes '%.200s', %s", file->path, what);
}

void flag_set_find(const Guard *guard, const Reach *reach, const PatchFile *file, FlagSet *flag_set) {
    const char *inside = path_below(file->path, guard->prefix), *path = inside ? inside : file->path;

    if (file->after.mode == ENTRY_EXECUTABLE && !is_file(&file->before))
        flag_set_add(flag_set, FLAG_EXECUTABLE, file->path, "it adds the executable '%.200s'", file->path);
    if (guard_is_generated(guard, file->path) && !path_is_lockfile(path))
        return;
    role_flag(reach, file, path, flag_set);
    if (path_steers_checks(path) || path_is_lockfile(path))
        return;
    if (path_is_test(path) || strings_contain(&reach->expected, file->path)) {
        flag_set_add(flag_set, FLAG_CHANGES_TESTS, file->path, "it changes '%.200s', a test or a test's data",
                     file->path);
        return;
    }
    if (file->after.mode == ENTRY_LINK && is_file(&file->before))
        flag_set_add(flag_set, FLAG_CHANGES_CHECK, file->path,
                     "it replaces '%.200s' with a link, which checks may pass over", file->path);
    inline_tests_flag(file, flag_set);
    suppressions_flag(file, flag_set);
    answers_flag(guard, file, flag_set);
}
