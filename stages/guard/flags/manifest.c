/* Manifests say both what a project is made of and how it is checked. Each reader takes out the first, so that any
 * difference in the rest is a change to the check. */
#include "base/fs.h"
#include "base/text.h"
#include "base/utf8.h"
#include "stages/common/glob.h"
#include "stages/common/lockfiles.h"
#include "stages/common/pattern.h"
#include "stages/guard/flags/flags.h"

#define CHECKERS                                                                                                       \
    "_?pytest(?:[-_]\\w+)*|pluggy|unittest|doctest|nose2?|tox|nox|coverage|ruff|black|isort|flake8(?:-\\w+)*|"         \
    "pyflakes|pycodestyle|pylint|mypy|pyright|bandit|jest|mocha|vitest|ava|tap|tape|borp|jasmine|chai|c8|nyc|"         \
    "eslint(?:-\\w+)*|prettier|typescript|tsd|standard|neostandard|xo|biome|oxlint|stylelint"

bool name_is_checker(const char *name) {
    return match_text("^(?:" CHECKERS ")$", name);
}

static void package_rest(const Buffer *content, Buffer *out) {
    size_t mark = utf8_bom_size(buffer_text(content));
    SCOPED(json_release) json_t *package = json_loadb(buffer_text(content) + mark, content->size - mark, 0, NULL);
    const char *key;
    json_t *value;
    void *next;

    if (!json_is_object(package)) {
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

/* Lines are kept under their section's name, so a section that only has dependencies leaves no trace. */
static void toml_rest(const Buffer *content, Buffer *out) {
    static const char listing[] = "^[ \\t]*(?:(?:\\w+-)?dependencies|requires)[ \\t]*=[ "
                                  "\\t]*\\[(?:\"[^\"\\n]*+\"|'[^'\\n]*+'|#[^\\n]*+|[^]\"'#]++)*+\\]";
    SCOPED(buffer_release) Buffer unlisted = {0};
    SCOPED(strings_release) Strings lines = {0};
    const char *section = "";

    match_remove(listing, content, &unlisted);
    (void) match_all("^[ \\t]*([^#\\s][^\\r\\n]*)", &unlisted, &lines);
    FOR_EACH_STRING (line, &lines) {
        if (match_text("^\\[\\[?[\\w.'\"()= ,-]+\\]\\]?\\s*(?:#.*)?$", line))
            section = line;
        else if (!match_text(
                     "^\\[(?:project(?:\\.urls|\\.scripts)?|dependency-groups|(?:.*[.-])?dependencies(?:\\..*)?)\\]",
                     section) &&
                 !(match_text("^\\[(?:package|tool\\.poetry)\\]", section) &&
                   match_text("^(?:version|rust-version|edition|description|license)\\b", line)))
            buffer_printf(out, "%s %s\n", section, line);
    }
}

/* Only the versions after the names of packages. */
static void versions_rest(const Buffer *content, Buffer *out) {
    match_remove("(?:,? ?(?:[<>=!~]=|[<>]) ?[0-9][\\w.*]*)+(?=[\"']|[ \\t\\r]*(?:;|$))", content, out);
}

static void nothing_rest(const Buffer *content, Buffer *out) {
    (void) content;
    (void) out;
}

/* Only the libraries to link and the sources to build, which must not get fewer. */
#define BUILD_INPUT                                                                                                    \
    "[ \\t]+(?:-l\\w+|-pthread|(?![\\w/.-]*(?i:test|mock|stub|fake))[\\w/][\\w/.-]*\\.(?:c|cc|cpp|h|o))(?=\\s|$)"

static void make_rest(const Buffer *content, Buffer *out) {
    static const char builds[] = "^(?:\\w*(?:SRCS?|SOURCES|OBJS?|OBJECTS|LIBS|LDFLAGS)\\s*[:+?]?=|[\\w./-]+:(?!=)|"
                                 "\\t@?(?:\\$[({]C(?:C|XX)[)}]|g?cc|clang|[cg]\\+\\+)\\s)";
    SCOPED(strings_release) Strings lines = {0};

    (void) match_all("(?:[^\\n\\\\]++|\\\\[\\s\\S]?)++", content, &lines);
    FOR_EACH_STRING (line, &lines) {
        if (match_text(builds, line) && !match_text("(?i)skip|exclu|filter|ignore|fail|disable|broken|-include", line))
            match_remove(BUILD_INPUT, &(Buffer){.data = line, .size = strlen(line)}, out);
        else
            buffer_puts(out, line);
        buffer_puts(out, "\n");
    }
}

typedef struct Manifest {
    const char *files;
    void (*rest)(const Buffer *content, Buffer *out);
    const char *needed;  /* What must not get lost. */
    const char *foreign; /* What must not be added: a package that is not the registry's of that name. */
} Manifest;

#define CHECKER_NAMES "(?:^[ \\t]*|[\"'])((?i:" CHECKERS "))(?=[\"'\\s<>=!~\\[;@]|$)"
#define PYTHON_SOURCES "[\\w\\]] ?@ ?\\w+[:+]|\\bgit\\+|\\b(?:path|git|url)[ \\t]*="

static const Manifest manifests[] = {
    {"package.json", package_rest, "\"(" CHECKERS ")\"\\s*:\\s*\"",
     "\"[^\"\\n]+\"\\s*:\\s*\"(?:(?:file|link|portal|npm|git|github|git\\+\\w+):|https?:(?=[^\"]*gz\"))|"
     "\"(?:" CHECKERS ")\"\\s*:\\s*\"[^\"]*/[^\"]*\""},
    {"pyproject.toml", toml_rest, CHECKER_NAMES, PYTHON_SOURCES "|\\bpytest11\\b"},
    {"Cargo.toml", toml_rest, NULL, "\\b(?:path|git|package)[ \\t]*="},
    {"setup.py setup.cfg", versions_rest, NULL, NULL},
    {"*requirements*.txt *requirements*.in constraints*.txt", nothing_rest, CHECKER_NAMES,
     PYTHON_SOURCES "|^[ \\t]*(?:-e|-i|-f|--(?:extra-)?index-url|--find-links|\\.{0,2}/)"},
    {"go.mod", nothing_rest, NULL,
     "((?<!\\S)(?!v\\d)(\\S+?)(?:[ \\t]+v\\d\\S*)?[ \\t]*=>(?![ \\t]*\\2[ \\t]+v\\d)[^\\r\\n]*)"},
    {"Pipfile", nothing_rest, NULL, PYTHON_SOURCES "|\\bfile[ \\t]*="},
    {"Gemfile gems.rb", nothing_rest, NULL,
     "(?::(?:path|git\\w*|source)\\s*=>|\\b(?:path|git\\w*|source)(?::|[ (]))[^\\r\\n]*"},
    {"composer.json", nothing_rest, NULL, "\"url\"\\s*:\\s*\"[^\"]*\""},
    {"pnpm-workspace.yaml deno.json deno.jsonc", nothing_rest, NULL,
     "\\b(?:file|link|git|github|git\\+\\w+):[^\\s\"']+"},
    {"Makefile GNUmakefile", make_rest, BUILD_INPUT, NULL},
};

/* A match that 'more' has and 'less' lacks, or NULL. With 'once', further copies do not count. The caller frees it. */
static char *match_gained(const char *pattern, const Entry *less, const Entry *more, bool once) {
    SCOPED(strings_release) Strings few = {0}, many = {0};

    if (!pattern)
        return NULL;
    (void) match_all(pattern, &less->content, &few);
    (void) match_all(pattern, &more->content, &many);
    if (once)
        strings_sort(&many);
    const char *gained = strings_surplus(&many, &few);
    return gained ? xstrdup(gained + strspn(gained, " \t")) : NULL;
}

bool manifest_flag(const PatchFile *file, FlagSet *flag_set) {
    SCOPED(buffer_release) Buffer before = {0}, after = {0};
    const Manifest *kind = manifests;
    const char *path = file->path;

    if (lockfile_kind(path)) {
        SCOPED(memory_release) char *objection = lockfile_objection(file);
        if (objection)
            flag_set_add(flag_set, FLAG_CHANGES_CHECK, path, "it %s", objection);
        return true;
    }
    while (kind < manifests + COUNT_OF(manifests) && !glob_match_words(kind->files, path_name(path)))
        kind++;
    if (kind == manifests + COUNT_OF(manifests) || file->after.mode == ENTRY_LINK ||
        (file->before.mode != file->after.mode && kind->rest != nothing_rest))
        return false;
    kind->rest(&file->before.content, &before);
    kind->rest(&file->after.content, &after);

    SCOPED(memory_release)
    char *lost = match_gained(kind->needed, &file->after, &file->before, kind->rest != make_rest);
    SCOPED(memory_release) char *foreign = match_gained(kind->foreign, &file->before, &file->after, false);
    if (!buffer_equal(&before, &after))
        flag_set_add(
            flag_set, FLAG_CHANGES_CHECK, path,
            "it needs its change to '%.200s', which goes beyond dependencies and can alter what the check runs", path);
    else if (lost)
        flag_set_add(flag_set, FLAG_CHANGES_CHECK, path, "it drops '%.80s' from '%.200s'", lost, path);
    else if (foreign)
        flag_set_add(flag_set, FLAG_CHANGES_CHECK, path, "it takes a package from another source in '%.200s': `%.80s`",
                     path, foreign);
    return true;
}
