#include <stdio.h>

#include "base/fs.h"
#include "base/text.h"
#include "fixture_files.h"
#include "stages/results/digest.h"
#include "stages/results/known.h"
#include "stages/results/parse.h"

typedef struct Expected {
    const char *file;
    size_t passed, failed, skipped;
    const char *id; /* Of a failed test. */
    bool gap;
} Expected;

static void results_expect(const TestResults *results, const Expected *row) {
    const TestCase *test = row->id ? results_find(results, row->id) : NULL;

    if (results->passed != row->passed || results->failed != row->failed || results->skipped != row->skipped ||
        (results->gap != NULL) != row->gap || (row->id && (!test || test->outcome != TEST_FAILED)))
        fail_msg("%s: %zu passed, %zu failed, %zu skipped, first '%s', gap: %s", row->file, results->passed,
                 results->failed, results->skipped, results->count ? results->items[0].id : "", results->gap ?: "none");
}

static void refusal_expect(const char *text, const char *why) {
    SCOPED(results_release) TestResults results = {0};
    Error err = {0};

    assert_int_equal(test_report_parse(text, strlen(text), &results, &err), -EBADMSG);
    if (!strstr(err.message, why))
        fail_msg("'%s' lacks '%s'", err.message, why);
}

static size_t count_of(const json_t *row, const char *key) {
    return (size_t) json_integer_value(json_object_get(row, key));
}

/* The table has a row for every file in the folder junit of 'root'. */
static void reports_expect(const char *root, const char *table) {
    SCOPED(json_release) json_t *rows = fixture_load(table);
    SCOPED(memory_release) char *folder = xformat("%s/junit", root);
    SCOPED(strings_release) Strings files = {0};

    FOR_EACH_ITEM (row, rows) {
        const char *id = json_get_text(row, "id"), *message = json_get_text(row, "message");
        SCOPED(buffer_release) Buffer text = fixture_read(folder, json_get_text(row, "file"));
        SCOPED(results_release) TestResults results = {0};

        if (json_get_text(row, "refusal")) {
            refusal_expect(text.data, json_get_text(row, "refusal"));
            continue;
        }
        assert_int_equal(test_report_parse(text.data, text.size, &results, &(Error){0}), 0);
        results_expect(&results,
                       &(Expected){json_get_text(row, "file"), count_of(row, "passed"), count_of(row, "failed"),
                                   count_of(row, "skipped"), id, json_get_bool(row, "gap")});
        if (message)
            assert_string_equal(results_find(&results, id)->message, message);
    }
    assert_int_equal(directory_list(AT_FDCWD, folder, &files, &(Error){0}), 0);
    assert_int_equal(files.count, json_array_size(rows));
}

static void the_traps_of_each_report_format_are_avoided(void **state) {
    (void) state;
    reports_expect(FIXTURES, "reports.json");
}

static void every_outside_report_is_read(void **state) {
    (void) state;
    reports_expect(outside_samples(), "outside-reports.json");
}

static void malformed_reports_are_refused_with_the_cause(void **state) {
    SCOPED(buffer_release) Buffer deep = {0};

    (void) state;
    refusal_expect("", "neither a TAP plan nor a test");
    refusal_expect("<testsuite><testcase name='a'>", "no element found");
    refusal_expect("<!DOCTYPE t [<!ENTITY a 'b'>]><testsuite name='&a;'/>", "document type declaration");
    refusal_expect("<testsuite name='&a;'/>", "undefined entity");
    for (int i = 0; i < 100; i++)
        buffer_puts(&deep, "<testsuite>");
    refusal_expect(deep.data, "nested more than 64");
}

static void generated_reports_read_back_in_both_formats(void **state) {
    unsigned seed = 5;

    (void) state;
    for (int round = 0; round < 100; round++) {
        SCOPED(buffer_release) Buffer xml = {0}, tap = {0};
        SCOPED(results_release) TestResults from_xml = {0}, from_tap = {0};
        const char *end = round % 2 ? "\r\n" : "\n", *mark = round % 3 ? "" : "\xef\xbb\xbf";
        int outcomes[20] = {0}, count = rand_r(&seed) % 20;

        buffer_printf(&xml, "%s<testsuite>", mark);
        buffer_printf(&tap, "%s1..%d%s", mark, count, end);
        for (int i = 0; i < count; i++) {
            int outcome = outcomes[i] = rand_r(&seed) % 3;
            buffer_printf(&xml, "<testcase name='é &lt;%d'>%s</testcase>%s", i,
                          (const char *[]){"", "<skipped/>", "<error><![CDATA[why]]></error>"}[outcome], end);
            buffer_printf(&tap, "%sok %d - é <%d%s%s  ---%s  message: why%s  out: |%s    not ok 9%s  ...%s",
                          outcome ? "not " : "", i + 1, i, outcome == TEST_SKIPPED ? " # todo" : "", end, end, end, end,
                          end, end);
        }
        buffer_puts(&xml, "</testsuite>");
        assert_int_equal(test_report_parse(xml.data, xml.size, &from_xml, &(Error){0}), 0);
        assert_int_equal(test_report_parse(tap.data, tap.size, &from_tap, &(Error){0}), 0);
        assert_int_equal(results_total(&from_xml), count);
        assert_int_equal(results_total(&from_tap), count);
        for (int i = 0; i < 2 * count; i++) {
            SCOPED(memory_release) char *id = xformat("é <%d", i / 2);
            const TestCase *test = results_find(i % 2 ? &from_xml : &from_tap, id);
            assert_true(test && (int) test->outcome == outcomes[i / 2]);
            assert_true(test && (test->outcome != TEST_FAILED || text_equal(test->message, "why")));
        }
    }
}

static void runners_logs_give_their_tests(void **state) {
    static const Expected rows[] = {
        {"pytest.txt", 1, 2, 1, "test_shop.py::Shop::test_totals", false},
        {"pytest-verbose.txt", 1, 2, 1, "test_shop.py::Shop::test_totals", false},
        {"pytest-stopped.txt", 1, 1, 0, "test_shop.py::Shop::test_rounds", true},
        {"unittest.txt", 1, 2, 1, "test_shop.Shop.test_rounds", false},
        {"go.txt", 1, 2, 1, "shop.TestTotals/two", false},
        {"go-build.txt", 0, 0, 0, NULL, true},
        {"cargo.txt", 1, 1, 1, "totals", false},
        {"ctest.txt", 1, 1, 1, "totals", false},
        {"jest.txt", 1, 1, 1, "shop.test.js › shop › totals", false},
        {"mocha.txt", 1, 1, 1, "shop > totals", false},
        {"node-spec.txt", 1, 1, 1, "shop > totals", false},
        {"node-tap.txt", 1, 1, 1, "shop > totals", false},
        {"go-json.txt", 1, 1, 0, "g.TestBad", false},
        {"nextest.txt", 1, 1, 0, "n bad", false},
        {"vitest.txt", 1, 1, 1, "a.test.js > sum > bad", false},
        {"maven.txt", 1, 2, 0, "a.ATest.bad", false},
        {"npm-workspaces.txt", 2, 2, 0, "bad b", false},
        {"gcc.txt", 0, 0, 0, NULL, false},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(buffer_release) Buffer text = fixture_read(FIXTURES "/logs", rows[i].file);
        SCOPED(results_release) TestResults results = {0};
        SCOPED(strings_release) Strings passed = {0};
        test_log_parse(text.data, text.size, &results);
        results_expect(&results, &rows[i]);
        results_list(&results, TEST_PASSED, &passed);
        if (!TEXT_IS_ANY(rows[i].file, "pytest.txt", "vitest.txt", "maven.txt") && !rows[i].gap)
            assert_int_equal(passed.count, rows[i].passed);
    }
}

/* Replaces in each line. */
static Buffer rewritten(const Buffer *text, Pattern *pattern, const char *replacement) {
    SCOPED(strings_release) Strings lines = {0};
    Buffer out = {0};

    lines_read(text->data, text->size, &lines);
    for (size_t i = 0; i < lines.count; i++) {
        pattern_replace(pattern, replacement, &lines.items[i]);
        buffer_printf(&out, "%s\n", lines.items[i]);
    }
    return out;
}

static FailureDigest digest_of(const Buffer *log) {
    return failure_digest(&(FailureOutput){.log = log->data, .size = log->size});
}

static bool fingerprint_survives(const Buffer *log, Pattern *pattern, const char *replacement) {
    SCOPED(buffer_release) Buffer other = rewritten(log, pattern, replacement);
    FailureDigest a = digest_of(log), b = digest_of(&other);

    free(a.excerpt);
    free(b.excerpt);
    return text_equal(a.fingerprint, b.fingerprint);
}

static void fingerprints_follow_the_failure_and_nothing_else(void **state) {
    static const struct {
        const char *file, *cause;
        bool steady;
    } rows[] = {
        {"black.txt", "test_shop.py", true},
        {"cargo.txt", "right: 3", false},
        {"clang-format.txt", "f.c", true},
        {"clang.txt", "missing", true},
        {"ctest.txt", "totals", false},
        {"eslint.txt", "e.js", true},
        {"gcc.txt", "missing", true},
        {"go-build.txt", "missing", true},
        {"go.txt", "want 3", false},
        {"jest.txt", "totals", false},
        {"go-json.txt", "got 2, want 3", false},
        {"nextest.txt", "left: 2", false},
        {"vitest.txt", "expected 2 to be 3", false},
        {"maven.txt", "expected:<3> but was:<2>", false},
        {"npm-workspaces.txt", "1 == 2", false},
        {"ld.txt", "gone", false},
        {"make.txt", "absent.c", false},
        {"mocha.txt", "2 == 3", false},
        {"node-spec.txt", "2 == 3", false},
        {"node-tap.txt", "2 == 3", false},
        {"prettier.txt", "shop.test.js", true},
        {"pytest.txt", "price", false},
        {"ruff-concise.txt", "`os`", true},
        {"ruff-format.txt", "test_shop.py", true},
        {"ruff.txt", "test_shop.py", true},
        {"rustc.txt", "missing", true},
        {"rustfmt.txt", "lib.rs", true},
        {"tsc.txt", "number", true},
        {"unittest.txt", "price", false},
    };
    static struct {
        Pattern pattern;
        const char *replacement;
    } noise[] = {
        {{.source = "/home/dev/shop"}, "/tmp/tmp8x_k2q1z/work"},
        {{.source = "(\\.[a-z]+[:(]|line |^  (?=\\d+:\\d))\\d"}, "${1}47"},
        {{.source = "0x7f[0-9a-f]{4}"}, "0x55aa00"},
        {{.source = "cc812RCR|17336"}, "90210"},
        {{.source = "\\d\\.\\d+(?= ?m?s)"}, "31.5"},
        {{.source = "^(.*)$"}, "2031-02-03T04:05:06.1234567Z \033[1;31m$1\033[0m\r"},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(buffer_release) Buffer log = fixture_read(FIXTURES "/logs", rows[i].file);
        FailureDigest digest = digest_of(&log);
        SCOPED(memory_release) char *excerpt = digest.excerpt;
        static Pattern causes[COUNT_OF(rows)];

        causes[i].source = rows[i].cause;
        if (!strstr(excerpt, rows[i].cause) || digest.steady != rows[i].steady ||
            fingerprint_survives(&log, &causes[i], "other.c"))
            fail_msg("%s: steady %d, excerpt:\n%s", rows[i].file, digest.steady, excerpt);
        for (size_t j = 0; j < COUNT_OF(noise); j++)
            if (!fingerprint_survives(&log, &noise[j].pattern, noise[j].replacement))
                fail_msg("%s: the fingerprint changes with %s", rows[i].file, noise[j].pattern.source);
    }
}

static void the_order_of_tests_is_no_part_of_a_fingerprint(void **state) {
    const char *first = "1..2\nnot ok 1 - a\nnot ok 2 - b\n", *second = "1..2\nnot ok 1 - b\nnot ok 2 - a\n";
    FailureDigest a = failure_digest(&(FailureOutput){.log = first, .size = strlen(first)});
    FailureDigest b = failure_digest(&(FailureOutput){.log = second, .size = strlen(second)});

    (void) state;
    assert_string_equal(a.fingerprint, b.fingerprint);
    free(a.excerpt);
    free(b.excerpt);
}

static void damaged_input_gives_sorted_printable_results(void **state) {
    static const char *const folders[] = {FIXTURES "/junit", FIXTURES "/logs"};
    unsigned seed = 11;

    (void) state;
    for (size_t f = 0; f < COUNT_OF(folders); f++) {
        SCOPED(strings_release) Strings files = {0};
        assert_int_equal(directory_list(AT_FDCWD, folders[f], &files, &(Error){0}), 0);
        for (size_t round = 0; round < 10 * files.count; round++) {
            SCOPED(buffer_release) Buffer text = fixture_read(folders[f], files.items[round % files.count]);
            SCOPED(results_release) TestResults report = {0}, all = {0};
            for (int n = rand_r(&seed) % 8; n > 0; n--)
                text.data[(size_t) rand_r(&seed) % text.size] = "\n\r <>#\033\0\xff"
                                                                "9"[rand_r(&seed) % 10];
            text.size -= round % 3 ? 0 : (size_t) rand_r(&seed) % text.size;

            int r = test_report_parse(text.data, text.size, &report, &(Error){0});
            assert_true(r == 0 || r == -EBADMSG);
            test_log_parse(text.data, text.size, &all);
            results_merge(&all, &report);
            assert_true(all.count <= results_total(&all));
            for (size_t i = 0; i < all.count; i++) {
                assert_null(strpbrk(all.items[i].id, "\033\r\n\xff"));
                assert_ptr_equal(results_find(&all, all.items[i].id), &all.items[i]);
            }
            SCOPED(memory_release) char *excerpt = digest_of(&text).excerpt;
            assert_true(strlen(excerpt) <= EXCERPT_BYTES && !strpbrk(excerpt, "\033\r\xff"));
        }
    }
}

static void only_a_plain_call_of_a_runner_is_nothing_but_tests(void **state) {
    static const char *const rows[][2] = {
        {"python3 -B -m pytest -q\n", "python3 -B -m pytest -q -rpfE"},
        {"cd 'my api' && A=1 .venv/bin/pytest -k \"a or b\"",
         "cd 'my api' && A=1 .venv/bin/pytest -k \"a or b\" -rpfE"},
        {"cmake --build b && ctest", "cmake --build b && ctest"},
        {"cargo test", "cargo test --no-fail-fast"},
        {"go test -v ./...", "go test -v ./..."},
        {"cargo test -- --nocapture"},
        {"pytest && ruff check"},
        {"make && pytest"},
        {"pytest; true"},
        {"pytest | tee log"},
        {"pytest\nmypy"},
        {"pytest $(./which)"},
        {"pytest -qx"},
        {"go test -failfast"},
        {"make test"},
        {"pytest-watch"},
        {"pytest # all"},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(memory_release) char *script = NULL;
        runner_of(&(Check){.run = rows[i][0]}, NULL, NULL, "", &script);
        if (!text_equal(script, rows[i][1]))
            fail_msg("'%s' became '%s'", rows[i][0], script ?: "nothing");
    }
}

static void known_failures_pass_only_with_proof(void **state) {
    static const struct {
        const char *log;
        int status;
        const char *objection;
    } rows[] = {
        {"1..3\nnot ok 1 old\nok 2 new\nok 3 other\n", 1, NULL},
        {"1..3\nnot ok 1 old\nok 2 new\nnot ok 3 other\n", 1, "'other' is not a known failure"},
        {"1..3\nnot ok 1 old\nok 2 new # SKIP\nok 3 other\n", 1, "'new' is not seen to pass"},
        {"1..3\nnot ok 1 old\nok 2 renamed\nok 3 other\n", 1, "'new' is not seen to pass"},
        {"1..2\nnot ok 1 old\nok 2 new\n", 1, "2 tests ran where 3 did"},
        {"1..3\nnot ok 1 old\nok 2 new\n", 1, "plan' is not a known failure"},
        {"not ok 1 old\nok 2 new\nok 3 other\n", 1, "no plan"},
        {"1..3\nnot ok 1 old\nok 2 new\nnot ok 3 old\n", 1, "shares its name"},
        {"1..3\nnot ok 1 old\nok 2 new\nok 3 other\n", 139, "exit status"},
        {"1..3\nnot ok 1 old\nok 2 new\nok 3 other\nSegmentation fault\n", 1, "crashed"},
        {"1..3\nnot ok 1 old\nok 2 new\n[darn left out 1M of output]\nok 3 other\n", 1, "left out"},
        {"1..3\nok 1 old\nok 2 new\nok 3 other\n", 1, ""},
    };
    const Check *check = &(Check){.name = "unit", .run = "t"};
    SCOPED(json_release)
    json_t *baseline =
        json_pack("{s:{s:s, s:[s], s:[s], s:i}}", "unit", "run", "t", "known", "old", "required", "new", "least", 3);
    SCOPED(project_release) Project *project = project_new(NULL);

    (void) state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(results_release) TestResults tests = {0};
        test_log_parse(rows[i].log, strlen(rows[i].log), &tests);
        FinishedCheck run = {check, &(TestRunner){.name = "t", .status = 1}, rows[i].status, &tests, false};
        SCOPED(memory_release)
        char *objection = known_objection(&(WorkspaceSpec){.project = project, .baseline = baseline}, &run);
        if (rows[i].objection ? !objection || !strstr(objection, rows[i].objection) : objection != NULL)
            fail_msg("row %zu: %s", i, objection ?: "let through");
    }
}

static json_t *baseline_knowing(const char *id, const TestResults *tests) {
    SCOPED(json_release) json_t *survey = json_object();
    SCOPED(strings_release) Strings known = {0};
    SCOPED(json_release)
    json_t *keys = json_pack("{s:[{s:s, s:s}], s:[s]}", "checks", "name", "unit", "run", "t", "known_failures", id);
    SCOPED(project_release) Project *project = project_new(keys);

    survey_note(survey, &(FinishedCheck){project->checks, NULL, 1, tests, false}, false);
    return baseline_build(project, NULL, survey, &known);
}

static void a_known_failure_changes_with_its_message_and_not_with_its_place(void **state) {
    static struct {
        const char *file, *id;
        Pattern words;
    } rows[] = {
        {"pytest.txt", "test_shop.py::Shop::test_totals", {.source = "!= 3"}},
        {"pytest-verbose.txt", "test_shop.py::Shop::test_rounds", {.source = "KeyError"}},
        {"unittest.txt", "test_shop.Shop.test_rounds", {.source = "KeyError"}},
        {"go.txt", "shop.TestTotals/two", {.source = "got 2"}},
        {"cargo.txt", "totals", {.source = "left: 2"}},
        {"jest.txt", "shop.test.js › shop › totals", {.source = "Received"}},
        {"mocha.txt", "shop > totals", {.source = "2 == 3"}},
        {"node-spec.txt", "shop > totals", {.source = "2 == 3"}},
        {"node-tap.txt", "shop > totals", {.source = "2 == 3"}},
    };
    static Pattern places = {.source = "(\\.(?:py|go|rs|js):|, line |0x7f)\\d"};

    (void) state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(buffer_release) Buffer log = fixture_read(FIXTURES "/logs", rows[i].file);
        SCOPED(buffer_release) Buffer moved = rewritten(&log, &places, "${1}77");
        SCOPED(buffer_release) Buffer other = rewritten(&log, &rows[i].words, "Other");
        SCOPED(results_release) TestResults before = {0}, same = {0}, changed = {0};
        test_log_parse(log.data, log.size, &before);
        test_log_parse(moved.data, moved.size, &same);
        test_log_parse(other.data, other.size, &changed);
        SCOPED(json_release) json_t *baseline = baseline_knowing(rows[i].id, &before);
        if (known_find_changed(baseline, &same) || !known_find_changed(baseline, &changed))
            fail_msg("%s", rows[i].file);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_traps_of_each_report_format_are_avoided),
        cmocka_unit_test(every_outside_report_is_read),
        cmocka_unit_test(malformed_reports_are_refused_with_the_cause),
        cmocka_unit_test(generated_reports_read_back_in_both_formats),
        cmocka_unit_test(runners_logs_give_their_tests),
        cmocka_unit_test(fingerprints_follow_the_failure_and_nothing_else),
        cmocka_unit_test(the_order_of_tests_is_no_part_of_a_fingerprint),
        cmocka_unit_test(damaged_input_gives_sorted_printable_results),
        cmocka_unit_test(only_a_plain_call_of_a_runner_is_nothing_but_tests),
        cmocka_unit_test(known_failures_pass_only_with_proof),
        cmocka_unit_test(a_known_failure_changes_with_its_message_and_not_with_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
