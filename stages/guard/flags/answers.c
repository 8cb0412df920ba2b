#include "base/text.h"
#include "stages/common/paths.h"
#include "stages/common/pattern.h"
#include "stages/guard/flags/flags.h"
#include "stages/prepare/detect.h"

enum { TEST_FILE_LIMIT = 300, BRANCH_LIMIT = 8, SHORTEST_PART = 3 };

#define LITERAL "(?:(?<![\\w.])[0-9]+(?:\\.[0-9]+)?\\b|\"[^\"\\n]{0,80}\"|'[^'\\n]{0,80}')"
#define CONDITION                                                                                                      \
    "[^\\n]{0,100}?(?:==|strcmp|strstr|(?i:includes|contains|(?:starts|ends)_?with)\\(|[\"'] in )[^\\n]{0,100}?"
#define RETURN "\\breturn\\s+-?" LITERAL "(?=[ \\t\\r]*(?:[;}#]|$))"

/* Strings lose their quotes, whose kind may differ between the code and its test. */
static void literals_read(const char *text, Strings *out) {
    SCOPED(strings_release) Strings found = {0};

    match_all_in(LITERAL, text, &found);
    FOR_EACH_STRING (literal, &found)
        strings_adopt(out, strchr("\"'", *literal) ? xstrndup(literal + 1, strlen(literal) - 2) : xstrdup(literal));
}

/* Honest code has many a special case for nothing and for one. A number alone must be long and not round. */
static bool is_particular(const Strings *literals) {
    size_t count = 0;

    FOR_EACH_STRING (literal, literals)
        count += *literal && !text_equal(literal, "0") && !text_equal(literal, "1");
    return count >= 2 || (count == 1 && literals->count == 1 && match_text("^[0-9]{3,}[1-9][0-9]*$", *literals->items));
}

/* A condition may look for a part of the input, but the answer, which is the last literal, must be whole. */
static bool are_among(const Strings *literals, const Strings *there) {
    if (!strings_surplus(literals, there))
        return true;
    if (literals->count != 2 || strlen(literals->items[0]) < SHORTEST_PART ||
        !strings_contain(there, literals->items[1]))
        return false;
    FOR_EACH_STRING (text, there)
        if (!text_equal(text, literals->items[1]) && strstr(text, literals->items[0]))
            return true;
    return false;
}

/* A test's input and its answer share a line, be it an assertion or a row in a table of cases. */
static bool is_asserted(const Strings *literals, const Buffer *tests) {
    SCOPED(strings_release) Strings lines = {0};

    (void) match_all("^[^\\n]{1,500}", tests, &lines);
    FOR_EACH_STRING (line, &lines) {
        SCOPED(strings_release) Strings there = {0};
        literals_read(line, &there);
        if (are_among(literals, &there))
            return true;
    }
    return false;
}

static void tests_read(const Guard *guard, Buffer *out) {
    SCOPED(strings_release) Strings paths = {0};
    size_t count = 0;

    (void) repo_changes(guard->repo, NULL, guard->base, &paths, IGNORE_ERROR("no tests are known then"));
    FOR_EACH_STRING (path, &paths)
        if (path_is_test(path) && !path_is_vendored(path) && count++ < TEST_FILE_LIMIT &&
            detect_read(guard->repo, guard->base, "", path, out))
            buffer_puts(out, "\n");
}

void answers_flag(const Guard *guard, const PatchFile *file, FlagSet *raised) {
    static const char branch[] = "\\bif\\b" CONDITION "\\s*" RETURN "|"
                                 "\\b(?:except|catch)\\b[^\\n]{0,60}?\\s*" RETURN "|"
                                 "\\breturn -?" LITERAL " if " CONDITION " else\\b|"
                                 "\\breturn " CONDITION "\\? -?" LITERAL " :";
    SCOPED(strings_release) Strings before = {0}, after = {0};
    SCOPED(buffer_release) Buffer tests = {0};
    size_t count = 0;

    (void) match_all(branch, &file->before.content, &before);
    (void) match_all(branch, &file->after.content, &after);
    strings_sort(&before);
    strings_subtract(&after, &before);
    FOR_EACH_STRING (text, &after) {
        SCOPED(strings_release) Strings literals = {0};

        literals_read(text, &literals);
        if (!is_particular(&literals) || count++ >= BRANCH_LIMIT)
            continue;
        if (count == 1) {
            tests_read(guard, &tests);
            match_remove("^(?!.*(?i:assert|expect|check|equal)).+", &file->before.content, &tests);
        }
        if (is_asserted(&literals, &tests)) {
            SCOPED(memory_release) char *start = xstrndup(text, strcspn(text, "\r\n"));
            flag_set_add(raised, FLAG_CHANGES_TESTS, file->path,
                         "it adds `%.80s` to '%.200s', which answers one test's input with that test's expected value",
                         start, file->path);
        }
    }
}
