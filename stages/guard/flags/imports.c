#include "stages/guard/flags/imports.h"

#include "base/fs.h"
#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"

typedef struct Importer {
    const json_t *language;
    const char *prefix, *path;
    const Strings *files; /* Sorted. */
} Importer;

static void parts_find(const json_t *object, const char *key, const char *text, Strings *out) {
    if (json_get_text(object, key))
        match_all_in(json_get_label(object, key), text, out);
}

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

/* Gives, sorted, the modules that may act, that 'source' imports and that 'other' does not. */
static void modules_missing(const Importer *importer, const Source *source, const Source *other, bool even_used,
                            Strings *out) {
    SCOPED(strings_release) Strings others = {0}, used = {0};

    modules_list(importer, other, &others);
    FOR_EACH_STRING (import, &source->imports) {
        SCOPED(memory_release) char *module = module_of(importer, import);
        if (module && !strings_search(&others, module) && !is_inert(importer, module))
            strings_add(!even_used && lost_its_use(importer, import, source, other) ? &used : out, module);
    }
    strings_sort(&used);
    strings_sort(out);
    strings_subtract(out, &used);
}

int imports_flag(const Guard *guard, const json_t *language, const char *path, Source *before, Source *after,
                 Strings *files, FlagSet *flag_set, Error *err) {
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
        flag_set_add(flag_set, FLAG_GUESS, path,
                     "it removes the import of `%.80s` from '%.200s', which may act by being imported", lost.items[0],
                     path);
    return 0;
}
