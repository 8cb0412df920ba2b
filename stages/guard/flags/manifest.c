/* Manifests say both what a project is made of and how it is checked. Each reader takes out the first, so that any
 * difference in the rest is a change to the check. */

#include "stages/common/glob.h"
#include "stages/common/lockfiles.h"
#include "stages/common/pattern.h"
#include "stages/common/requirements.h"
#include "stages/common/toml.h"
#include "stages/guard/flags/flags.h"

#define LINTERS                                                                                                        \
    "ruff|black|isort|flake8(?:-\\w+)*|pyflakes|pycodestyle|pylint|mypy|pyright|bandit|eslint(?:-\\w+)*|prettier|"     \
    "typescript|tsd|standard|neostandard|xo|biome|oxlint|stylelint"

/* Writes out "<checker>". The result lives as long as the process, as a pattern must. */
static const char *checkers_expand(const char *pattern) {
    static Pattern placeholder = {.source = "<checker>"};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static json_t *expanded;

    HOLD(&lock);
    expanded = expanded ?: json_object();
    if (!json_object_get(expanded, pattern)) {
        SCOPED(memory_release) char *runners = presets_alternatives(PRESET_RUNNER, "packages");
        SCOPED(memory_release) char *names = xformat("%s|%s", runners, LINTERS), *text = xstrdup(pattern);
        pattern_replace(&placeholder, names, &text);
        json_set_text(expanded, pattern, text);
    }
    return json_get_label(expanded, pattern);
}

bool name_is_checker(const char *name) {
    return match_text(checkers_expand("^(?:<checker>)$"), name);
}

static void package_rest(const Buffer *content, Buffer *out) {
    SCOPED(json_release) json_t *package = package_json_parse(content);
    const char *key;
    json_t *value;
    void *next;

    if (!package) {
        buffer_append(out, buffer_text(content), content->size);
        return;
    }
    json_object_foreach_safe (package, next, key, value)
        if (glob_match_words(
                "*dependencies peerDependenciesMeta overrides resolutions engines name version description "
                "keywords license author repository homepage bugs main module types exports type bin files",
                key))
            json_object_del(package, key);
    json_object_del(json_object_get(package, "pnpm"), "overrides");
    if (json_object_size(json_object_get(package, "pnpm")) == 0)
        json_object_del(package, "pnpm");
    SCOPED(memory_release) char *text = json_dumps(package, JSON_SORT_KEYS);
    buffer_puts(out, text ? text : "");
}

/* Lines are kept under their table's name, so a table that only has dependencies leaves no trace. */
static void toml_rest(const Buffer *content, Buffer *out) {
    SCOPED(toml_release) Toml toml = {0};

    toml_read(content, &toml);
    FOR_EACH_TOML_PART (part, &toml)
        if (part->kind == TOML_LINE &&
            !match_text("^(?:(?:\\w+-)?dependencies|requires)[ \\t]*=[ \\t]*\\[", part->entry) &&
            !match_text("^\\[(?:project(?:\\.urls|\\.scripts)?|dependency-groups|(?:.*[.-])?dependencies(?:\\..*)?)\\]",
                        part->header) &&
            !(match_text("^\\[(?:package|tool\\.poetry)\\]", part->header) &&
              match_text("^(?:version|rust-version|edition|description|license)\\b", part->text)))
            buffer_printf(out, "%s %s\n", part->header, part->text);
}

/* Takes out the libraries to link and the sources to build, which are what 'inputs' matches. */
static void make_rest(const char *inputs, const Buffer *content, Buffer *out) {
    static const char builds[] = "^(?:\\w*(?:SRCS?|SOURCES|OBJS?|OBJECTS|LIBS|LDFLAGS)\\s*[:+?]?=|[\\w./-]+:(?!=)|"
                                 "\\t@?(?:\\$[({]C(?:C|XX)[)}]|g?cc|clang|[cg]\\+\\+)\\s)";
    SCOPED(strings_release) Strings lines = {0};

    (void) match_all("(?:[^\\n\\\\]++|\\\\[\\s\\S]?)++", content, &lines);
    FOR_EACH_STRING (line, &lines) {
        if (match_text(builds, line) && !match_text("(?i)skip|exclu|filter|ignore|fail|disable|broken|-include", line))
            match_remove(inputs, &(Buffer){.data = line, .size = strlen(line)}, out);
        else
            buffer_puts(out, line);
        buffer_puts(out, "\n");
    }
}

static void rest_read(const json_t *kind, const Buffer *content, Buffer *out) {
    switch (manifest_syntax(kind)) {
    case SYNTAX_LIST:
        break;
    case SYNTAX_NPM:
        package_rest(content, out);
        break;
    case SYNTAX_TOML:
        toml_rest(content, out);
        break;
    case SYNTAX_SETUPTOOLS: /* Only the versions after the names of packages. */
        match_remove("(?:,? ?(?:[<>=!~]=|[<>]) ?[0-9][\\w.*]*)+(?=[\"']|[ \\t\\r]*(?:;|$))", content, out);
        break;
    case SYNTAX_MAKE:
        make_rest(json_get_label(kind, "needed"), content, out);
        break;
    }
}

/* A match that 'more' has and 'less' lacks, or NULL. With 'once', further copies do not count. The caller frees it. */
static char *match_gained(const char *pattern, const Entry *less, const Entry *more, bool once) {
    SCOPED(strings_release) Strings few = {0}, many = {0};

    if (!pattern)
        return NULL;
    (void) match_all(checkers_expand(pattern), &less->content, &few);
    (void) match_all(checkers_expand(pattern), &more->content, &many);
    if (once)
        strings_sort(&many);
    const char *gained = strings_surplus(&many, &few);
    return gained ? xstrdup(gained + strspn(gained, " \t")) : NULL;
}

bool manifest_flag(const PatchFile *file, FlagSet *raised) {
    SCOPED(buffer_release) Buffer before = {0}, after = {0};
    const char *path = file->path;
    const json_t *kind = manifest_kind(path);
    ManifestSyntax syntax = manifest_syntax(kind);

    if (lockfile_kind(path)) {
        SCOPED(memory_release) char *objection = lockfile_objection(file);
        if (objection)
            flag_set_add(raised, FLAG_CHANGES_CHECK, path, "it %s", objection);
        return true;
    }
    if (!kind || file->after.mode == ENTRY_LINK || (file->before.mode != file->after.mode && syntax != SYNTAX_LIST))
        return false;
    rest_read(kind, &file->before.content, &before);
    rest_read(kind, &file->after.content, &after);

    SCOPED(memory_release)
    char *lost = match_gained(json_get_text(kind, "needed"), &file->after, &file->before, syntax != SYNTAX_MAKE);
    SCOPED(memory_release)
    char *foreign = match_gained(json_get_text(kind, "foreign"), &file->before, &file->after, false);
    if (!buffer_equal(&before, &after))
        flag_set_add(
            raised, FLAG_CHANGES_CHECK, path,
            "it needs its change to '%.200s', which goes beyond dependencies and can alter what the check runs", path);
    else if (lost)
        flag_set_add(raised, FLAG_CHANGES_CHECK, path, "it drops '%.80s' from '%.200s'", lost, path);
    else if (foreign)
        flag_set_add(raised, FLAG_CHANGES_CHECK, path, "it takes a package from another source in '%.200s': `%.80s`",
                     path, foreign);
    return true;
}
