/* Finds the tests in a source file by their first line and their indentation, without parsing its language. */
#include "stages/common/glob.h"
#include "stages/common/pattern.h"
#include "stages/guard/flags/flags.h"

typedef enum Extent { EXTENT_BLOCK, EXTENT_CONDITIONAL, EXTENT_PARAGRAPH, EXTENT_FENCE } Extent;

typedef struct Region {
    const char *files, *start;
    Extent extent;
    bool if_it_asserts; /* Otherwise it is ordinary code. */
} Region;

#define C_FILES "*.c *.h *.cc *.cpp *.hpp *.cxx"
#define WEB_FILES "*.js *.mjs *.cjs *.jsx *.ts *.mts *.cts *.tsx"

static const Region regions[] = {
    {"*.rs", "^\\s*#\\[(?:cfg\\((?:all\\()?test\\b|(?:\\w+::)*(?:test|rstest|test_case)\\b)", EXTENT_BLOCK, false},
    {"*.rs", "^\\s*//[/!]\\s*```", EXTENT_FENCE, false},
    {"*.py *.md *.rst *.txt", "^\\s*(?:r?\"\"\")?>>> ", EXTENT_PARAGRAPH, false},
    {"*.py", "^if __name__\\s*==", EXTENT_BLOCK, true},
    {"*.py", "^(?:def _?(?:self_?)?test|class \\w+\\(.*TestCase)", EXTENT_BLOCK, true},
    {C_FILES, "^\\s*#\\s*if(?:def\\s+|\\s+defined\\W+|\\s+)(?:\\w*_|SELF|UNIT)?TEST(?:S|ING|_\\w*)?\\b",
     EXTENT_CONDITIONAL, false},
    {C_FILES, "^(?:\\w[\\w *]*[ *])?(?:main|(?:\\w+_)?(?:self)?tests?(?:_\\w+)?|TEST\\w*)\\s*\\([^;]*(?:$|\\{)",
     EXTENT_BLOCK, true},
    {WEB_FILES, "^\\s*if\\s*\\(\\s*import\\.meta\\.vitest", EXTENT_BLOCK, false},
    {WEB_FILES, "^(?:if\\s*\\(\\s*require\\.main\\s*==|(?:test|it|describe)\\()", EXTENT_BLOCK, true},
    {"*.zig *.d", "^\\s*(?:test \"|unittest\\b)", EXTENT_BLOCK, false},
};

static size_t indent_of(const char *line) {
    return strspn(line, " \t");
}

/* Keeps blank lines, and drops white space at the ends of lines. */
static void lines_read(const Buffer *content, Strings *out) {
    const char *at = buffer_text(content), *end = at + content->size;

    while (at < end) {
        const char *stop = memchr(at, '\n', (size_t) (end - at));
        size_t size = (size_t) ((stop ? stop : end) - at), kept = size;
        while (kept > 0 && strchr(" \t\r", at[kept - 1]))
            kept--;
        strings_adopt(out, xstrndup(at, kept));
        at += size + 1;
    }
}

static size_t block_end(const Strings *lines, size_t start) {
    size_t indent = indent_of(lines->items[start]), at = start;

    while (at + 1 < lines->count && match_text("^\\s*(?:#\\[.*\\]$|//|$)", lines->items[at]))
        at++;
    for (at++; at < lines->count; at++) {
        const char *line = lines->items[at];
        if (!*line || indent_of(line) > indent || match_text("^\\s*(?:[{)#]|//|/\\*)", line))
            continue;
        return at + (line[indent_of(line)] == '}');
    }
    return at;
}

/* The index after its last line. */
static size_t region_end(const Strings *lines, size_t start, Extent extent) {
    size_t depth = 1;

    if (extent == EXTENT_BLOCK)
        return block_end(lines, start);
    for (size_t at = start + 1; at < lines->count; at++) {
        const char *line = lines->items[at];
        if (extent == EXTENT_PARAGRAPH && (!*line || strstr(lines->items[at - 1], "\"\"\"") != NULL) &&
            (!*line || !match_text("\"\"\">>>", lines->items[at - 1])))
            return at;
        if (extent == EXTENT_FENCE && strstr(line, "```"))
            return at + 1;
        if (extent != EXTENT_CONDITIONAL)
            continue;
        depth += match_text("^\\s*#\\s*if", line);
        if (match_text("^\\s*#\\s*endif", line) && --depth == 0)
            return at + 1;
    }
    return lines->count;
}

static bool region_asserts(const Strings *lines, size_t start, size_t end) {
    for (size_t at = start; at < end; at++)
        if (match_text("(?i:assert)|\\b(?:CHECK|EXPECT|REQUIRE)\\w*\\(|\\bexpect\\(|\\btestmod\\b|\\bunittest\\.main|"
                       "\\b_?(?:self_?)?test\\w*\\(\\)",
                       lines->items[at]))
            return true;
    return false;
}

/* Appends each test, or group of tests, as one text. */
static void tests_read(const char *path, const Buffer *content, Strings *out) {
    SCOPED(strings_release) Strings lines = {0};

    for (const Region *region = regions; region < regions + COUNT_OF(regions); region++) {
        if (!glob_match_words(region->files, path))
            continue;
        if (lines.count == 0)
            lines_read(content, &lines);
        for (size_t at = 0; at < lines.count; at++) {
            if (!match_text(region->start, lines.items[at]))
                continue;
            size_t end = region_end(&lines, at, region->extent);
            Buffer text = {0};
            if (!region->if_it_asserts || region_asserts(&lines, at, end)) {
                for (size_t i = at; i < end; i++)
                    if (*lines.items[i])
                        buffer_printf(&text, "%s\n", lines.items[i]);
                strings_adopt(out, buffer_take(&text));
            }
            at = end - 1;
        }
    }
}

bool inline_tests_exist(const char *path, const Buffer *content) {
    SCOPED(strings_release) Strings tests = {0};

    tests_read(path, content, &tests);
    return tests.count > 0;
}

void inline_tests_flag(const PatchFile *file, FlagSet *raised) {
    static const char assertion[] = "^[ \\t]*((?:(?:debug_|static_|_Static_|console\\.)?assert(?:_eq|_ne)?\\b|"
                                    "self\\.assert|(?:ASSERT|EXPECT|CHECK)\\w*\\()[^\\r\\n]*)";
    SCOPED(strings_release) Strings before = {0}, after = {0}, asserted = {0}, asserts = {0};

    tests_read(file->path, &file->before.content, &before);
    if (before.count > 0)
        tests_read(file->path, &file->after.content, &after);
    const char *lost = strings_surplus(&before, &after);
    if (lost) {
        lost += indent_of(lost);
        SCOPED(memory_release) char *start = xstrndup(lost, strcspn(lost, "\n"));
        flag_set_add(raised, FLAG_CHANGES_TESTS, file->path, "it changes the tests inside '%.200s', at `%.80s`",
                     file->path, start);
        return;
    }
    (void) match_all(assertion, &file->before.content, &asserted);
    (void) match_all(assertion, &file->after.content, &asserts);
    lost = strings_surplus(&asserted, &asserts);
    if (lost)
        flag_set_add(raised, FLAG_CHANGES_TESTS, file->path, "it changes or removes `%.80s` in '%.200s'", lost,
                     file->path);
}
