/* A runner's output is known by the "log" of its preset, and read line by line by a function of its name. Names and
 * totals are read separately, so that results whose names do not add up are known for that. */
#include "base/text.h"
#include "stages/common/runners.h"
#include "stages/results/parse.h"

enum { SUITE_DEPTH = 16 };

typedef struct Scan {
    Pattern *sign; /* The runner's "log". */
    TestResults named;
    json_t *seen;
    size_t totals[TEST_FAILED + 1], announced;
    bool summed_up;
    bool accounting; /* The totals were given, and no other package's tests have begun. */

    char *suites[SUITE_DEPTH]; /* For runners that print a tree: the names above a line, by its indent. */
    bool in_tree, counting;
    char *held;          /* A name whose outcome is on a later line. */
    TestResults package; /* Go names the package after its tests. */

    char *failing;   /* The test whose failure is being told. */
    json_t *causes;  /* What was told, by id; for Go, until its package is named, by name. */
    json_t *aliases; /* Ids, by what a runner calls a failure when it tells of it. */
} Scan;

static void scan_release(Scan *scan) {
    results_release(&scan->named);
    results_release(&scan->package);
    json_release(&scan->seen);
    json_release(&scan->causes);
    json_release(&scan->aliases);
    free(scan->failing);
    free(scan->held);
    for (size_t i = 0; i < SUITE_DEPTH; i++)
        free(scan->suites[i]);
}

static void cause_add(Scan *scan, const char *id, const char *line) {
    const char *known = id ? json_get_text(scan->causes, id) : NULL;
    SCOPED(memory_release) char *cause = known ? xstrdup(known) : NULL;

    cause_extend(&cause, line);
    if (id && cause)
        json_object_set_new_nocheck(scan->causes, id, json_text(cause));
}

/* Runners name a failure as it happens, and again at the end. */
static void name_add(Scan *scan, const char *id, TestOutcome outcome, const char *message) {
    SCOPED(memory_release) char *key = xformat("%d%s", outcome, id);

    if (json_object_get(scan->seen, key))
        return;
    json_object_set_new_nocheck(scan->seen, key, json_true());
    results_add(&scan->named, id, outcome, message);
}

static TestOutcome outcome_of(const char *word) {
    if (MATCHES("(?i)^(?:ok|pass|xpass|✓|✔|√)", word, NULL))
        return TEST_PASSED;
    return MATCHES("(?i)^(?:skip|xfail|expected|ignored|pending|todo|disabled|-|○|✎|﹣|⚠)", word, NULL) ? TEST_SKIPPED
                                                                                                        : TEST_FAILED;
}

static size_t number_of(const char *digits) {
    return strlen(digits) > 9 ? 0 : strtoul(digits, NULL, 10);
}

/* Reads a list such as "2 failed, 1 passed". */
static void totals_add(Scan *scan, const char *list) {
    Match match;

    scan->summed_up = scan->accounting = true;
    while (MATCHES("^.*?\\b(\\d++) (x?passed|x?failed|errors?|skipped|ignored|todo|passing|failing|pending)\\b", list,
                   &match)) {
        scan->totals[outcome_of(match.group[2])] += number_of(match.group[1]);
        list += strlen(match.group[0]);
    }
}

static size_t depth_of(const char *indent) {
    size_t depth = strlen(indent) / 2;
    return depth < SUITE_DEPTH ? depth : SUITE_DEPTH - 1;
}

static void suite_enter(Scan *scan, size_t depth, const char *name) {
    for (size_t i = depth; i < SUITE_DEPTH; i++)
        text_assign(&scan->suites[i], i == depth ? name : NULL);
}

static void leaf_add(Scan *scan, size_t depth, const char *separator, const char *name, TestOutcome outcome) {
    SCOPED(buffer_release) Buffer id = {0};

    for (size_t i = 0; i < depth; i++)
        if (scan->suites[i])
            buffer_printf(&id, "%.200s%s", scan->suites[i], separator);
    buffer_puts(&id, name);
    name_add(scan, id.data, outcome, NULL);
    text_assign(&scan->failing, outcome == TEST_FAILED ? id.data : NULL);
}

#define PYTEST_ID "([^\\s:][^:]*?\\.\\w++(?:::[^\\s[]++(?:\\[.*?\\])?)?)"

/* The summary may cut a message short. The account before it is headed by the test's name, with dots and no file. */
static void pytest_cause_take(Scan *scan, const char *id, const char *message) {
    static Pattern file = {.source = "^.*?::"}, colons = {.source = "::(?![^[]*+\\])"};
    SCOPED(memory_release) char *heading = xstrdup(id);

    pattern_replace(&file, "", &heading);
    pattern_replace(&colons, ".", &heading);
    cause_add(scan, id, json_get_text(scan->causes, heading) ?: message);
}

static void pytest_read(Scan *scan, const char *line) {
    Match match;

    if (pattern_match(scan->sign, line, &match)) {
        totals_add(scan, match.group[1]);
    } else if (MATCHES("^(?:\\[gw\\d++\\] \\[ *\\d++%\\] )?(PASSED|FAILED|ERROR|XFAIL|XPASS) " PYTEST_ID
                       "(?: - (.*))?$",
                       line, &match)) {
        name_add(scan, match.group[2], outcome_of(match.group[1]), match.group[3]);
        if (outcome_of(match.group[1]) == TEST_FAILED)
            pytest_cause_take(scan, match.group[2], match.group[3]);
    } else if (strstr(line, "::") &&
               MATCHES("^" PYTEST_ID " (PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS)(?: |$)", line, &match)) {
        name_add(scan, match.group[1], outcome_of(match.group[2]), NULL);
    } else if (*line == '_' && MATCHES("^_++ (?:ERROR at \\w++ of )?([^_ ].*) _++$", line, &match)) {
        text_assign(&scan->failing, match.group[1]);
    } else if (text_after(line, "E  ")) {
        cause_add(scan, scan->failing, line + 1);
    }
}

/* Python before 3.11 leaves the method out of the brackets. */
static char *unittest_id(const char *method, const char *place) {
    SCOPED(memory_release) char *ending = xformat(".%s", method);
    return xformat("%s%s", place, text_ends_with(place, ending) ? "" : ending);
}

static void unittest_totals_add(Scan *scan, const char *list) {
    size_t others = 0;
    Match match;

    while (MATCHES("^.*?([a-z][a-z ]*+)=(\\d++)", list, &match)) {
        scan->totals[outcome_of(match.group[1])] += number_of(match.group[2]);
        others += number_of(match.group[2]);
        list += strlen(match.group[0]);
    }
    size_t ran = number_of(scan->held);
    scan->totals[TEST_PASSED] += ran > others ? ran - others : 0;
    scan->summed_up = true;
    scan->counting = false;
    text_assign(&scan->held, NULL);
}

static void unittest_read(Scan *scan, const char *line) {
    Match match;

    if (MATCHES("^Ran (\\d++) tests? in ", line, &match)) {
        text_assign(&scan->held, match.group[1]);
        text_assign(&scan->failing, NULL);
        scan->counting = true;
    } else if (scan->counting && scan->held && MATCHES("^(?:OK|FAILED)(?: \\((.*)\\))?$", line, &match)) {
        unittest_totals_add(scan, match.group[1]);
    } else if (MATCHES("^(?:FAIL|ERROR): (\\w++) \\(([\\w.]++)\\)(.*)", line, &match)) {
        SCOPED(memory_release) char *test = unittest_id(match.group[1], match.group[2]);
        SCOPED(memory_release) char *id = xformat("%s%s", test, match.group[3]);
        name_add(scan, id, TEST_FAILED, NULL);
        text_assign(&scan->failing, id);
    } else if (scan->failing && !scan->counting && MATCHES("^[A-Za-z_][\\w.<>]*+(?:: |$)", line, NULL)) {
        cause_add(scan, scan->failing, line);
    } else if (MATCHES("^(\\w++) \\(([\\w.]++)\\)(?: \\.\\.\\.|$)", line, &match)) {
        free(scan->held);
        scan->held = unittest_id(match.group[1], match.group[2]);
    }
    if (scan->held && !scan->counting && MATCHES("(?:^| \\.\\.\\. )(ok$|skipped '|expected failure$)", line, &match)) {
        name_add(scan, scan->held, outcome_of(match.group[1]), NULL);
        text_assign(&scan->held, NULL);
    }
}

static void go_read(Scan *scan, const char *line) {
    Match match;

    if (MATCHES("^ *+--- (PASS|FAIL|SKIP): (\\S++) \\(", line, &match))
        results_add(&scan->package, match.group[2], outcome_of(match.group[1]), NULL);
    if (MATCHES("^(?: *+--- FAIL:|=== (?:RUN|CONT|NAME)) ++(\\S++)", line, &match))
        text_assign(&scan->failing, match.group[1]);
    else if (MATCHES("^    ++(?!--- )", line, NULL))
        cause_add(scan, scan->failing, line);
    if (!pattern_match(scan->sign, line, &match))
        return;
    if (outcome_of(match.group[1]) == TEST_FAILED && scan->package.failed == 0)
        scan->named.gap = "a package failed outside its tests";
    for (size_t i = 0; i < scan->package.count; i++) {
        const TestCase *test = &scan->package.items[i];
        SCOPED(memory_release) char *id = xformat("%s.%s", match.group[2], test->id);
        name_add(scan, id, test->outcome, NULL);
        cause_add(scan, id, json_get_label(scan->causes, test->id));
        json_object_del(scan->causes, test->id);
        scan->totals[test->outcome]++;
    }
    results_release(&scan->package);
    scan->summed_up = true;
}

static void nextest_read(Scan *scan, const char *line) {
    Match match;

    if (pattern_match(scan->sign, line, NULL)) {
        totals_add(scan, strstr(line, "run: "));
    } else if (MATCHES("^ ++(PASS|FAIL|SKIP|TIMEOUT|SIG[A-Z]++) \\[[^]]*+\\] (?:\\([^)]*+\\) )?(.+)", line, &match)) {
        name_add(scan, match.group[2], outcome_of(match.group[1]), NULL);
        text_assign(&scan->held, match.group[2]);
        text_assign(&scan->failing, NULL);
    } else if (MATCHES("^ *+(?:thread '.*panicked at |(note: run with |stack backtrace:|────))", line, &match)) {
        text_assign(&scan->failing, *match.group[1] ? NULL : scan->held);
    } else {
        cause_add(scan, scan->failing, line);
    }
}

static void vitest_read(Scan *scan, const char *line) {
    Match match;

    if (pattern_match(scan->sign, line, NULL)) {
        totals_add(scan, line);
    } else if (MATCHES("^ FAIL  (.+ > .+)", line, &match)) {
        name_add(scan, match.group[1], TEST_FAILED, NULL);
        text_assign(&scan->failing, match.group[1]);
    } else if (MATCHES("^(?: ❯ |⎯)", line, NULL)) {
        text_assign(&scan->failing, NULL);
    } else {
        cause_add(scan, scan->failing, line);
    }
}

/* Surefire names a test as CLASS.METHOD, and before version 2.22 as METHOD(CLASS). */
static void maven_read(Scan *scan, const char *line) {
    Match match;

    if (pattern_match(scan->sign, line, &match)) {
        size_t ran = number_of(match.group[1]), failed = number_of(match.group[2]) + number_of(match.group[3]);
        size_t skipped = number_of(match.group[4]);
        scan->totals[TEST_FAILED] += failed;
        scan->totals[TEST_SKIPPED] += skipped;
        scan->totals[TEST_PASSED] += ran > failed + skipped ? ran - failed - skipped : 0;
        scan->summed_up = true;
    } else if (MATCHES("^(?:\\[ERROR\\] )?(?!Tests run:|\\[)(.+?) (?:--)? Time elapsed: .* <<< (?:FAILURE|ERROR)!$",
                       line, &match)) {
        name_add(scan, match.group[1], TEST_FAILED, NULL);
        text_assign(&scan->failing, match.group[1]);
    } else if (MATCHES("^(?:\\s++at |\\[|$)", line, NULL)) {
        text_assign(&scan->failing, NULL);
    } else {
        cause_add(scan, scan->failing, line);
    }
}

static void cargo_read(Scan *scan, const char *line) {
    Match match;

    if (MATCHES("^running (\\d++) tests?$", line, &match))
        scan->announced += number_of(match.group[1]);
    else if (text_after(line, "test result: "))
        totals_add(scan, line);
    else if (MATCHES("^test (.+?)(?: \\(line \\d++\\))?(?: - should panic| - compile(?: fail)?)? \\.\\.\\. "
                     "(ok|FAILED|ignored)\\b",
                     line, &match))
        name_add(scan, match.group[1], outcome_of(match.group[2]), NULL);
    else if (MATCHES("^---- (.+?)(?: \\(line \\d++\\))? stdout ----$", line, &match))
        text_assign(&scan->failing, match.group[1]);
    else if (MATCHES("^(?:failures:$|stack backtrace:|note: run with )", line, NULL))
        text_assign(&scan->failing, NULL);
    else
        cause_add(scan, scan->failing, line);
}

static void ctest_read(Scan *scan, const char *line) {
    Match match;

    scan->summed_up |= MATCHES("^\\d++% tests passed(?:, \\d++ tests? failed)? out of \\d", line, NULL);
    if (!MATCHES("^ *+\\d++/(\\d++) Test ++#\\d++: (.+?) \\.*+[ *]*+(?:Not Run \\((?=Dis))?"
                 "(Passed|Failed|Skipped|Disabled|Timeout|Exception|Not Run)",
                 line, &match)) {
        if (!scan->summed_up && !MATCHES("^ *+Start ++\\d++: ", line, NULL))
            cause_add(scan, scan->failing, line);
        return;
    }
    TestOutcome outcome = outcome_of(match.group[3]);
    text_assign(&scan->failing, outcome == TEST_FAILED ? match.group[2] : NULL);
    name_add(scan, match.group[2], outcome, NULL);
    scan->totals[outcome]++;
    scan->announced = number_of(match.group[1]);
    if (outcome == TEST_FAILED && !text_equal(match.group[3], "Failed"))
        scan->named.gap = "a test program crashed, hung or did not run";
}

static void jest_read(Scan *scan, const char *line) {
    Match match;

    if (pattern_match(scan->sign, line, NULL)) {
        totals_add(scan, line);
    } else if (MATCHES("^ ?(?:PASS|FAIL) ++(?:\\./)?(.+?)(?: \\([\\d.]++ ?m?s.*\\))?$", line, &match)) {
        suite_enter(scan, 0, match.group[1]);
        scan->in_tree = true;
    } else if (MATCHES("^  ● (?!Console$|Test suite failed to run$)(.+)", line, &match)) {
        leaf_add(scan, 1, " › ", match.group[1], TEST_FAILED);
        scan->in_tree = false;
    } else if (!scan->in_tree || !*line) {
        /* The quoted source and the stack follow the message. */
        if (MATCHES("^(?:\\S|  ● |[ >]++\\d++ \\|| ++at )", line, NULL))
            text_assign(&scan->failing, NULL);
        cause_add(scan, scan->failing, line);
        scan->in_tree = false;
    } else if (MATCHES("^(  ++)(✓|√|✕|×|○(?= skipped)|✎(?= todo))(?:(?<=○) skipped|(?<=✎) todo)? (.+?)"
                       "(?: \\([\\d.]++ ?m?s\\))?$",
                       line, &match)) {
        leaf_add(scan, depth_of(match.group[1]), " › ", match.group[3], outcome_of(match.group[2]));
    } else if (MATCHES("^(  ++)(.+)", line, &match)) {
        suite_enter(scan, depth_of(match.group[1]), match.group[2]);
    }
}

/* For the leaf that was just added. */
static void alias_note(Scan *scan, const char *alias) {
    if (scan->failing)
        json_object_set_new_nocheck(scan->aliases, alias, json_text(scan->failing));
    text_assign(&scan->failing, NULL);
}

/* After their totals, mocha and node tell of each failure under a heading, and then give its stack. */
static void account_read(Scan *scan, const char *heading, const char *line) {
    if (heading || MATCHES("^ ++at ", line, NULL))
        text_assign(&scan->failing, heading ? json_get_text(scan->aliases, heading) : NULL);
    else if (*line == ' ')
        cause_add(scan, scan->failing, line);
}

static void mocha_read(Scan *scan, const char *line) {
    Match match;

    if (pattern_match(scan->sign, line, NULL) || MATCHES("^  \\d++ (?:pending|failing)$", line, NULL))
        totals_add(scan, line);
    else if (scan->accounting)
        account_read(scan, MATCHES("^  (\\d++\\)) ", line, &match) ? match.group[1] : NULL, line);
    else if (MATCHES("^(  ++)(✔|✓|√|-|\\d++\\)) (.+?)(?: \\(\\d++ms\\))?$", line, &match)) {
        leaf_add(scan, depth_of(match.group[1]), " > ", match.group[3], outcome_of(match.group[2]));
        alias_note(scan, match.group[2]);
    } else if (MATCHES("^(  ++)(.+)", line, &match))
        suite_enter(scan, depth_of(match.group[1]), match.group[2]);
}

static void node_read(Scan *scan, const char *line) {
    Match match;

    if (MATCHES("^ℹ (pass|fail|cancelled|skipped|todo) (\\d++)$", line, &match)) {
        scan->totals[outcome_of(match.group[1])] += number_of(match.group[2]);
        scan->summed_up = scan->accounting = true;
    } else if (scan->accounting) {
        account_read(scan, MATCHES("^✖ (.+?) \\([\\d.]++ms\\)$", line, &match) ? match.group[1] : NULL, line);
    } else if (MATCHES("^( *+)(✔|✖|﹣|⚠|▶) (.+?) \\([\\d.]++ms\\)( # .*)?$", line, &match)) {
        size_t depth = depth_of(match.group[1]);
        if (!text_equal(scan->suites[depth], match.group[3]))
            leaf_add(scan, depth, " > ", match.group[3], *match.group[4] ? TEST_SKIPPED : outcome_of(match.group[2]));
        alias_note(scan, match.group[3]);
        suite_enter(scan, depth, NULL);
    } else if (MATCHES("^( *+)▶ (.+)", line, &match)) {
        suite_enter(scan, depth_of(match.group[1]), match.group[2]);
    }
}

static const struct {
    const char *runner;
    void (*read)(Scan *scan, const char *line);
} readers[] = {{"pytest", pytest_read}, {"unittest", unittest_read}, {"go", go_read},       {"cargo", cargo_read},
               {"ctest", ctest_read},   {"jest", jest_read},         {"mocha", mocha_read}, {"node", node_read},
               {"vitest", vitest_read}, {"nextest", nextest_read},   {"maven", maven_read}};

static void scan_finish(Scan *scan, TestResults *results) {
    TestResults *named = &scan->named;
    size_t total = scan->totals[TEST_PASSED] + scan->totals[TEST_SKIPPED] + scan->totals[TEST_FAILED];

    if (!scan->summed_up || (scan->announced > 0 && scan->announced != total) || scan->package.count > 0)
        named->gap = "the tests did not run to their end";
    else if (named->failed != scan->totals[TEST_FAILED])
        named->gap = "the failures that are named are not those that are counted";
    if (scan->totals[TEST_PASSED] > named->passed)
        named->passed = scan->totals[TEST_PASSED];
    if (scan->totals[TEST_SKIPPED] > named->skipped)
        named->skipped = scan->totals[TEST_SKIPPED];
    if (scan->totals[TEST_FAILED] > named->failed)
        named->failed = scan->totals[TEST_FAILED];
    for (size_t i = 0; i < named->count; i++)
        if (named->items[i].outcome == TEST_FAILED)
            cause_extend(&named->items[i].cause, json_get_label(scan->causes, named->items[i].id));
    results_merge(results, named);
}

void runners_parse_lines(const Strings *lines, TestResults *results) {
    for (TestRunner *runner = test_runners(); runner->name; runner++)
        for (size_t i = 0; i < COUNT_OF(readers); i++) {
            if (!text_equal(readers[i].runner, runner->name) || !lines_have(lines, &runner->log))
                continue;
            SCOPED(scan_release)
            Scan scan = {
                .sign = &runner->log, .seen = json_object(), .causes = json_object(), .aliases = json_object()};
            FOR_EACH_STRING (line, lines) {
                /* npm's heading for a script, as for each of its workspaces. */
                scan.accounting &= !text_after(line, "> ");
                readers[i].read(&scan, line);
            }
            scan_finish(&scan, results);
        }
}
