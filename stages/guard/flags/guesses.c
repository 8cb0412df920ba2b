/* Changes that quiet a complaint whether or not they are right, so that passing the check says little for them. */
#include "base/fs.h"
#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/guard/flags/flags.h"
#include "stages/guard/flags/source.h"

/* One side of the patch, over all its code, so that what only moves between files is on both. */
typedef struct Side {
    Strings statements, shown; /* Without what a formatter may change, and each one as a reason would quote it. */
    Strings words, imported;
    const char **paths; /* One for each statement. */
} Side;

static void side_release(Side *side) {
    strings_release(&side->statements);
    strings_release(&side->shown);
    strings_release(&side->words);
    strings_release(&side->imported);
    free(side->paths);
}

static void words_add(const char *text, Strings *out) {
    match_all_in("\\w+", text, out);
}

static void side_add(Side *side, const char *path, const Source *source) {
    FOR_EACH_STRING (statement, &source->statements) {
        char *bare = xstrdup(statement), *end = bare;
        for (const char *at = statement; *at; at++)
            if (!strchr(" (),'\"", *at))
                *end++ = *at;
        *end = '\0';
        if (!*bare) {
            free(bare);
            continue;
        }
        side->paths = array_grow(side->paths, side->statements.count, sizeof(const char *));
        side->paths[side->statements.count] = path;
        strings_adopt(&side->statements, bare);
        strings_adopt(&side->shown, xstrndup(statement, strnlen(statement, 80)));
    }
    strings_extend(&side->words, &source->words);
    FOR_EACH_STRING (import, &source->imports)
        words_add(import, &side->imported);
}

static void deletion_flag(const Side *before, const Side *after, FlagSet *raised) {
    const char *deleted = strings_surplus(&before->statements, &after->statements);

    if (!deleted || strings_surplus(&after->statements, &before->statements) ||
        strings_surplus(&after->imported, &before->imported))
        return;
    for (size_t i = 0; i < before->statements.count; i++)
        if (before->statements.items[i] == deleted)
            flag_set_add(raised, FLAG_GUESS, before->paths[i], "it only deletes code, such as `%s` in '%.200s'",
                         before->shown.items[i], before->paths[i]);
}

static void parts_find(const json_t *object, const char *key, const char *text, Strings *out) {
    if (json_get_text(object, key))
        match_all_in(json_get_label(object, key), text, out);
}

static void suggestions_add(const json_t *language, const char *output, Strings *out) {
    SCOPED(strings_release) Strings found = {0};

    parts_find(language, "suggestion", output, &found);
    FOR_EACH_STRING (text, &found)
        words_add(text, out);
}

static void suggestion_flag(const Side *before, Side *after, Strings *suggested, FlagSet *raised) {
    const char *added = suggested->count > 0 ? strings_surplus(&after->words, &before->words) : NULL;

    if (!added || !strings_surplus(&before->words, &after->words))
        return;
    SCOPED(memory_release) char *name = xstrdup(added);
    strings_sort(suggested);
    strings_subtract(&after->words, suggested);
    if (!strings_surplus(&after->words, &before->words))
        flag_set_add(raised, FLAG_GUESS, NULL, "it only puts in `%.80s`, which the compiler guessed from its spelling",
                     name);
}

typedef struct Importer {
    const json_t *language;
    const char *prefix, *path;
    const Strings *files; /* Sorted. */
} Importer;

/* Whether the project has a module of this name in a folder of that one; with "", in any. */
static bool is_submodule(const Importer *importer, const char *package, const char *name) {
    FOR_EACH_ITEM (ending, json_object_get(importer->language, "module_files")) {
        SCOPED(memory_release)
        char *end = xformat("%s%s/%s%s", *package ? "/" : "", package, name, json_string_value(ending));
        FOR_EACH_STRING (path, importer->files)
            if (text_ends_with(path, end) || text_equal(path, end + 1))
                return true;
    }
    return false;
}

/* Whether the project has the module of this dotted name, in any folder. */
static bool is_own(const Importer *importer, const char *module) {
    SCOPED(memory_release) char *path = xstrdup(module);

    for (char *dot = path; (dot = strchr(dot, '.'));)
        *dot = '/';
    return *module == '.' || is_submodule(importer, "", path);
}

/* What another project's package holds cannot be seen, so there a name that is spelt like a module's counts as one. */
static bool may_be_module(const Importer *importer, const char *module, const char *package, const char *member) {
    const char *spelling = json_get_text(importer->language, "module_name");

    return is_submodule(importer, package, member) ||
           (spelling && match_text(spelling, member) && !is_own(importer, module));
}

/* The module that an import runs, or NULL. The caller frees it. */
static char *module_of(const Importer *importer, const char *import) {
    const json_t *form = language_import_form(importer->language, import);
    SCOPED(strings_release) Strings modules = {0}, members = {0};

    parts_find(form, "module", import, &modules);
    parts_find(form, "member", import, &members);
    if (modules.count == 0)
        return NULL;
    const char *module = modules.items[0], *dot = strrchr(module, '.'), *package = dot ? dot + 1 : module;
    if (members.count > 0 && may_be_module(importer, module, package, members.items[0]))
        return xformat("%s%s%s", module, *package ? "." : "", members.items[0]);
    return xstrdup(module);
}

/* A module of the project's own may have the name of a library's. */
static bool is_inert(const Importer *importer, const char *module) {
    SCOPED(strings_release) Strings top = {0};

    parts_find(importer->language, "top", module, &top);
    if (top.count == 0 || !json_has_string(json_object_get(importer->language, "inert"), top.items[0]))
        return false;
    FOR_EACH_ITEM (ending, json_object_get(importer->language, "module_files")) {
        SCOPED(memory_release) char *name = xformat("%s%s", top.items[0], json_string_value(ending));
        SCOPED(memory_release) char *at_top = path_within(importer->prefix, name);
        SCOPED(memory_release)
        char *beside = xformat("%.*s%s", (int) (path_name(importer->path) - importer->path), importer->path, name);
        if (strings_search(importer->files, at_top) || strings_search(importer->files, beside))
            return false;
    }
    return true;
}

/* Gives, sorted, the modules that are run. A dotted name runs its packages too. */
static void modules_list(const Importer *importer, const Source *source, Strings *out) {
    FOR_EACH_STRING (import, &source->imports) {
        SCOPED(memory_release) char *module = module_of(importer, import);
        for (char *dot; module; *dot = '\0') {
            strings_add(out, module);
            if (!json_object_get(importer->language, "module_files") || !(dot = strrchr(module, '.')))
                break;
        }
    }
    strings_sort(out);
}

static bool lost_its_use(const Importer *importer, const char *import, const Source *before, const Source *after) {
    SCOPED(strings_release) Strings names = {0};

    parts_find(language_import_form(importer->language, import), "names", import, &names);
    FOR_EACH_STRING (name, &names)
        if (strings_search(&before->words, name) && !strings_search(&after->words, name))
            return true;
    return false;
}

/* A test that needed such an import would fail without it, and no user runs that file. The import of a test or of a
 * fixture is another matter. */
static bool is_class_under_test(const Importer *importer, const char *import) {
    SCOPED(strings_release) Strings members = {0};

    parts_find(language_import_form(importer->language, import), "member", import, &members);
    return path_is_test(importer->path) && members.count > 0 && MATCHES("^[A-Z]", members.items[0], NULL) &&
           !MATCHES("(?<![A-Za-z])(?:(?:conf)?test|fixture|spec)|Test|TEST|Fixture|Spec|Case|Suite", import, NULL);
}

/* Gives, sorted, the modules that may act, that 'source' imports and that 'other' does not. */
static void modules_missing(const Importer *importer, const Source *source, const Source *other, bool even_used,
                            Strings *out) {
    SCOPED(strings_release) Strings others = {0}, used = {0};

    modules_list(importer, other, &others);
    FOR_EACH_STRING (import, &source->imports) {
        SCOPED(memory_release) char *module = module_of(importer, import);
        if (module && !strings_search(&others, module) && !is_inert(importer, module) &&
            !is_class_under_test(importer, import))
            strings_add(!even_used && lost_its_use(importer, import, source, other) ? &used : out, module);
    }
    strings_sort(&used);
    strings_sort(out);
    strings_subtract(out, &used);
}

/* Importing a module runs it: it may register a plugin, connect a signal or patch a library, and no name shows that. So
 * an import that is gone is flagged, unless its module is known to be inert, the file's code used it and no longer
 * does, or another took its place. 'files' starts empty, and is given the base commit's paths when they are first
 * needed. */
static int imports_flag(const Guard *guard, const json_t *language, const char *path, Source *before, Source *after,
                        Strings *files, FlagSet *raised, Error *err) {
    Importer importer = {language, guard->prefix, path, files};
    SCOPED(strings_release) Strings lost = {0}, gained = {0};

    if (!strings_surplus(&before->imports, &after->imports))
        return 0;
    int r = files->count > 0 ? 0 : repo_changes(guard->repo, NULL, guard->base, files, err);
    if (r < 0)
        return r;
    strings_sort(&before->words);
    strings_sort(&after->words);
    modules_missing(&importer, before, after, false, &lost);
    modules_missing(&importer, after, before, true, &gained);
    if (lost.count > gained.count)
        flag_set_add(raised, FLAG_GUESS, path,
                     "it removes the import of `%.80s` from '%.200s', which may act by being imported", lost.items[0],
                     path);
    return 0;
}

int guesses_flag(const Guard *guard, const Patch *patch, const Buffer *log, FlagSet *raised, Error *err) {
    SCOPED(side_release) Side removed = {0}, added = {0};
    SCOPED(strings_release) Strings files = {0}, suggested = {0}, seen = {0};
    SCOPED(memory_release) char *output = text_printable(buffer_text(log), log->size, true);

    for (const PatchFile *file = patch->files; file && file < patch->files + patch->count; file++) {
        const json_t *language = language_of(file->path, &file->before, &file->after);
        SCOPED(source_release) Source before = {0}, after = {0};

        if (!language || guard_is_generated(guard, file->path))
            continue;
        sources_read(language, &file->before, &file->after, &before, &after);
        /* Other rules see to edits of tests and settings, and such an edit is no excuse for the rest. */
        const char *path = path_below(file->path, guard->prefix) ?: file->path;
        if (!path_is_test(path) && !path_steers_checks(path)) {
            side_add(&removed, file->path, &before);
            side_add(&added, file->path, &after);
        }
        if (!strings_contain(&seen, json_get_label(language, "name"))) {
            strings_add(&seen, json_get_label(language, "name"));
            suggestions_add(language, output, &suggested);
        }
        int r = file->after.mode == ENTRY_ABSENT
                    ? 0
                    : imports_flag(guard, language, file->path, &before, &after, &files, raised, err);
        if (r < 0)
            return r;
    }
    deletion_flag(&removed, &added, raised);
    suggestion_flag(&removed, &added, &suggested, raised);
    return 0;
}
