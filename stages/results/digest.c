/* A fingerprint is the hash of a set: the failed tests, and the lines that state an error, less all that varies. */
#include "stages/results/digest.h"

#include <stdio.h>

#include "base/redact.h"
#include "base/sha256.h"
#include "base/text.h"
#include "stages/results/parse.h"

enum { LINES_BEFORE = 2, LINES_AFTER = 4, LAST_LINES = 20, TESTS_SHOWN = 10, SHOWN_WIDTH = 300 };

typedef enum Sign {
    SIGN_NONE,
    SIGN_VAGUE,  /* Counts only where nothing else does. */
    SIGN_STEADY, /* From a tool that only reads the source. */
    SIGN_CAUSE,
} Sign;

#define PLACE "[^\\s:][^:]*+:\\d++(?::\\d++)?"

/* The first row that matches decides. */
static struct {
    Sign sign;
    Pattern pattern;
} signs[] = {
    /* Totals and advice, which change with the number of errors and the tool's version. */
    {SIGN_VAGUE,
     {.source = "^(?:error: (?:could not compile|aborting due|test failed|doctest failed|\\d++ targets? failed)|"
                "collect2: |clang\\S*: error: linker command|\\[warn\\] Code style issues)"}},
    /* A parallel build can lose a race for a generated file. */
    {SIGN_CAUSE, {.source = "^" PLACE ": fatal error: "}},
    /* gcc, clang, clang-format, clang-tidy and mypy; ruff and flake8 */
    {SIGN_STEADY, {.source = "^" PLACE ": error: (?!Failure|Expected|Value of)"}},
    {SIGN_STEADY, {.source = "^(?:" PLACE ": )?[A-Z]{1,5}\\d{3,4} \\S|^(?:unformatted|invalid-syntax): "}},
    /* pylint and pyflakes */
    {SIGN_STEADY,
     {.source = "^" PLACE ":? (?:[CRWE]\\d{4}: |undefined name |redefinition of unused |f-string is missing |"
                ".* (?:imported but unused|is assigned to but never used)$)"}},
    /* go; tsc; eslint; rustc and clippy */
    {SIGN_STEADY, {.source = "^(?:vet: )?\\S+\\.go:\\d++:\\d++: "}},
    {SIGN_STEADY, {.source = "^(?:\\S.*(?:\\): | - ))?error TS\\d++: "}},
    {SIGN_STEADY, {.source = "^ ++\\d++:\\d++ ++error  "}},
    {SIGN_STEADY, {.source = "^error\\[E\\d++\\]: "}},
    /* black, ruff, prettier, rustfmt, gofmt -d */
    {SIGN_STEADY, {.source = "^(?:[wW]ould reformat:? |\\[warn\\] \\S|Diff in \\S|diff (?:-u )?\\S+\\.go\\.orig )"}},
    /* ld, make, CMake, cargo, npm, pip, git diff */
    {SIGN_CAUSE, {.source = "undefined reference to |multiple definition of |ld(?:\\.\\w++)?: (?:error:|cannot find)"}},
    {SIGN_CAUSE,
     {.source = "^(?:(?:\\S*make\\S*|\\S+:\\d++): \\*\\*\\* (?!\\[|Waiting)|CMake Error|error: |diff --git |"
                "npm (?:ERR!|error) (?:code|Missing:|Invalid:|notarget No) |ERROR: (?:No matching|Cannot))"}},
    /* pytest; exceptions in Python and JavaScript; jest; TAP; Rust; Go; assert() and sanitizers */
    {SIGN_CAUSE, {.source = "^E {3,7}\\S"}},
    {SIGN_CAUSE, {.source = "^ *+(?:[\\w.]*(?:Error|Exception))(?: \\[\\w++\\])?(?::|$)"}},
    {SIGN_CAUSE, {.source = "^ {2,4}(?:● (?!Console)|(?:Expected|Received)(?: \\w++)?: )"}},
    {SIGN_CAUSE, {.source = "^ ++error: ['\"](?!\\d++ subtests? failed)"}},
    {SIGN_CAUSE, {.source = "^ *+(?:thread '.*panicked at |assertion .*failed|left: |right: )"}},
    {SIGN_CAUSE, {.source = "^(?:panic: | ++\\S+_test\\.go:\\d++: \\S)"}},
    {SIGN_CAUSE, {.source = "Assertion .* failed|^SUMMARY: \\w+Sanitizer|: runtime error: |Segmentation fault"}},
    /* The stars of make, CTest and glibc, but not those of a masked secret. */
    {SIGN_VAGUE,
     {.source = "(?i)\\b(?:error|fail(?:ed|ure|ing)?|fatal|not ok|not found)\\b|✖|✕|"
                ": \\*\\*\\* \\S|[. ]\\*\\*\\*[a-z]|^\\*\\*\\* .* \\*\\*\\*"}},
};

static struct {
    Pattern pattern;
    const char *replacement;
} variations[] = {
    {{.source = "\\b\\d{4}-\\d\\d-\\d\\d(?:[T _]\\d\\d[:_]\\d\\d[:_][\\d.,_]++(?:Z|[+-][\\d:]++)?)?|"
                "\\b\\d\\d:\\d\\d:\\d\\d(?:[.,]\\d++)?\\b|\\b1\\d{9}(?:\\d{3}|\\.\\d++)?\\b"},
     "TIME"},
    {{.source = "\\b\\d++(?:\\.\\d++)? ?(?:[mnu]?s|secs?|seconds)\\b"}, "TIME"},
    {{.source = "\\b0x[0-9a-f]{5,}+|\\+0x[0-9a-f]++|\\b0x[0-9a-f]*+(?=\\.\\.\\.)|(?<=\\.\\.\\.)[0-9a-fx]++>|"
                "\\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\\b|\\b[0-9a-f]{16,}+\\b"},
     "HEX"},
    /* A project lies in one folder here and in another in CI, at times a temporary one. */
    {{.source = "(?<![\\w./])(?:file://)?/(?:[^\\s/:'\"()]++/)++|(?<![\\w.])\\./"}, ""},
    {{.source = "\\b(?:tmp[._-]?\\w{6,}+|cc\\w{6}(?=\\.)|\\w++-[0-9a-f]{6}(?=\\.o\\b))"}, "TEMP"},
    {{.source =
          "(?<=[\\w\\]]):\\d++(?::\\d++)?(?![\\w.])|\\(\\d++,\\d++\\)(?=:)|(?:,| at)? line \\d++|"
          "^ *+\\d++:\\d++ |(?<=') \\(\\d++\\)(?= panicked)|==\\d++==|(?<=make)\\[\\d++\\]|\\b(?:pid|PID)[ =]\\d++"},
     ""},
    {{.source = "‘|’|`"}, "'"},
    {{.source = "^E? ++|(?<= ) ++"}, ""},
};

static Sign sign_of(const char *line) {
    for (size_t i = 0; *line && i < COUNT_OF(signs); i++)
        if (pattern_match(&signs[i].pattern, line, NULL))
            return signs[i].sign;
    return SIGN_NONE;
}

static void fact_add(Strings *facts, const char *line, const char *place) {
    char *fact = xformat("%s%s%s", line, *place ? " " : "", place);

    for (size_t i = 0; i < COUNT_OF(variations); i++)
        pattern_replace(&variations[i].pattern, variations[i].replacement, &fact);
    strings_adopt(facts, fact);
}

typedef struct Reading {
    Strings lines;
    Sign *signs;
    bool has[SIGN_CAUSE + 1];
} Reading;

static void reading_release(Reading *reading) {
    strings_release(&reading->lines);
    free(reading->signs);
}

/* rustc and ruff name the file on the next line. */
static const char *arrow_after(const Strings *lines, size_t index) {
    const char *next = lines->items[index + 1];
    return next ? text_after(next + strspn(next, " "), "--> ") : NULL;
}

static void reading_fill(Reading *reading, const FailureOutput *output) {
    SCOPED(buffer_release) Buffer log = {0};

    /* A line of a private key cannot be recognised once it has been picked out. */
    redact_append(&log, output->log, output->size);
    lines_read_log(buffer_text(&log), log.size, &reading->lines);
    reading->signs = xalloc((reading->lines.count + 1) * sizeof *reading->signs);
    for (size_t i = 0; i < reading->lines.count; i++) {
        const char *line = reading->lines.items[i];
        Sign sign = text_after(line, "error") && arrow_after(&reading->lines, i) ? SIGN_STEADY : sign_of(line);
        reading->signs[i] = sign;
        reading->has[sign] = true;
    }
}

static bool is_telling(const Reading *reading, size_t index) {
    if (reading->has[SIGN_STEADY] || reading->has[SIGN_CAUSE])
        return reading->signs[index] > SIGN_VAGUE;
    return reading->signs[index] == SIGN_VAGUE;
}

static void causes_gather(const Reading *reading, Strings *facts) {
    const char *heading = ""; /* eslint names the file once, above its errors. */

    for (size_t i = 0; i < reading->lines.count; i++) {
        const char *line = reading->lines.items[i];
        bool is_indented = *line == ' ';
        if (reading->signs[i] > SIGN_VAGUE)
            fact_add(facts, line,
                     arrow_after(&reading->lines, i)
                         ?: is_indented && reading->signs[i] == SIGN_STEADY ? heading
                                                                            : "");
        if (!is_indented)
            heading = line;
    }
}

static size_t tail_start(const Reading *reading) {
    return reading->lines.count > LAST_LINES ? reading->lines.count - LAST_LINES : 0;
}

/* make's own line is the same for every failure of a rule, so the last lines count too. */
static void guesses_gather(const Reading *reading, Strings *facts) {
    for (size_t i = 0; i < reading->lines.count; i++)
        if (reading->signs[i] == SIGN_VAGUE || i >= tail_start(reading))
            fact_add(facts, reading->lines.items[i], "");
}

static bool excerpt_add(Buffer *excerpt, const char *line) {
    SCOPED(memory_release) char *shown = text_to_utf8(line, redact_head_size(line, strlen(line), SHOWN_WIDTH));

    if (excerpt->size + strlen(shown) >= EXCERPT_BYTES)
        return false;
    buffer_printf(excerpt, "%s\n", shown);
    return true;
}

static void excerpt_fill(const Reading *reading, Buffer *excerpt) {
    size_t next = 0, count = reading->lines.count;
    bool found = false;

    for (size_t i = 0; i < count; i++) {
        if (!is_telling(reading, i))
            continue;
        if (i > next + LINES_BEFORE) {
            next = i - LINES_BEFORE;
            if (found && !excerpt_add(excerpt, "[...]"))
                return;
        }
        found = true;
        for (; next < count && next <= i + LINES_AFTER; next++)
            if (*reading->lines.items[next] && !excerpt_add(excerpt, reading->lines.items[next]))
                return;
    }
    for (size_t i = tail_start(reading); !found && i < count; i++)
        if (!excerpt_add(excerpt, reading->lines.items[i]))
            return;
}

static void tests_gather(const TestResults *tests, const Strings *known, Strings *facts, Buffer *excerpt) {
    for (size_t i = 0; i < tests->count; i++) {
        const TestCase *test = &tests->items[i];
        if (test->outcome != TEST_FAILED || (known && strings_search(known, test->id)))
            continue;
        SCOPED(memory_release)
        char *line = xformat("Failed: %s%s%s", test->id, *test->message ? ": " : "", test->message);
        if (facts->count < TESTS_SHOWN)
            excerpt_add(excerpt, line);
        strings_add(facts, test->id);
    }
    if (facts->count > TESTS_SHOWN)
        buffer_printf(excerpt, "Failed: %zu more\n", facts->count - TESTS_SHOWN);
}

FailureDigest failure_digest(const FailureOutput *output) {
    SCOPED(reading_release) Reading reading = {0};
    SCOPED(results_release) TestResults own = {0};
    SCOPED(strings_release) Strings facts = {0};
    const TestResults *tests = output->tests ?: &own;
    FailureDigest digest = {0};
    Buffer excerpt = {0};

    if (!output->tests)
        test_log_parse(output->log ?: "", output->size, &own);
    reading_fill(&reading, output);
    tests_gather(tests, output->known, &facts, &excerpt);
    excerpt_fill(&reading, &excerpt);
    digest.excerpt = buffer_take(&excerpt);
    digest.has_complaints = reading.has[SIGN_STEADY];
    digest.steady = facts.count == 0 && tests->failed <= (output->known ? output->known->count : 0) &&
                    reading.has[SIGN_STEADY] && !reading.has[SIGN_CAUSE];

    causes_gather(&reading, &facts);
    digest.is_vague = facts.count == 0;
    if (digest.is_vague) {
        strings_add(&facts, output->origin ?: "");
        guesses_gather(&reading, &facts);
    }
    strings_sort(&facts);
    SCOPED(memory_release) char *all = strings_join(&facts, "\n");
    SCOPED(memory_release) char *hex = sha256_hex(all, strlen(all), 16);
    snprintf(digest.fingerprint, sizeof digest.fingerprint, "%s", hex);
    return digest;
}
