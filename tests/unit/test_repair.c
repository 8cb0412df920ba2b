#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/text.h"
#include "stages/common/capture.h"
#include "stages/common/glob.h"
#include "stages/common/paths.h"
#include "stages/common/shell.h"
#include "stages/race/rank.h"
#include "stages/verify/reproduce.h"

static void globs_match_as_ignore_rules_do(void **state) {
    static const struct {
        const char *pattern, *path;
        bool matches;
    } cases[] = {
        {"*.sql", "db/a.sql", true},
        {"db", "x/db/a.sql", true},
        {"db/", "db/a", true},
        {"/db", "x/db/a", false},
        {"db/*.sql", "db/x/a.sql", false},
        {"db/*.sql", "x/db/a.sql", false},
        {"db/**/a", "db/a", true},
        {"db/**/a", "db/x/y/a", true},
        {"**/b/c", "a/b/b/c", true},
        {"./db/**", "db/x/y", true},
        {"db", "dbx", false},
        {"", "a", false},
        {"DB", "db", false},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (glob_match(cases[i].pattern, cases[i].path, GLOB_EXACT_CASE) != cases[i].matches)
            fail_msg("'%s' against '%s'", cases[i].pattern, cases[i].path);
    assert_true(glob_match("DB", "db", GLOB_ANY_CASE));
}

static void git_is_known_under_every_spelling(void **state) {
    static const char *const own[] = {".git/config",
                                      "a/.GIT/x",
                                      ".git. /x",
                                      "GIT~1/x",
                                      ".g\xe2\x80\x8cit/x",
                                      "a\\.git\\x",
                                      ".git::$INDEX_ALLOCATION/x"};

    (void) state;
    for (size_t i = 0; i < COUNT_OF(own); i++)
        assert_true(path_is_gits_own(own[i]));
    assert_false(path_is_gits_own("git/a.git"));
    assert_false(path_is_gits_own(".gitignore"));
}

static void ordinary_sources_raise_no_doubt(void **state) {
    static const char *const paths[] = {"src/latest.c", "contest/a.py", "hooks/use_cart.js", "check.c",
                                        "requirements.txt"};

    (void) state;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        assert_false(path_is_test(paths[i]) || path_steers_checks(paths[i]) || path_protection(paths[i]));
}

static void scripts_are_told_from_the_files_that_they_read(void **state) {
    static const char *const cases[][2] = {
        {"grep -q a data && ./run 'a b' | tee log", "app/run"},
        {"A=1 timeout 5 bash -eu \"ci/my gate\"", "app/ci/my gate"},
        {"test \"$(python3 ../gen.py)\" = x", "gen.py"},
        {"python3 -m py_compile a.py; sh -n b.sh; /bin/true", ""},
        {"cd sub && make -f rules", "app/sub/rules,app/rules"},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(strings_release) Strings scripts = {0};
        shell_scripts(cases[i][0], "app", &scripts);
        SCOPED(memory_release) char *found = strings_join(&scripts, ",");
        assert_string_equal(found, cases[i][1]);
    }
}

static void a_missing_tool_is_told_from_a_broken_project(void **state) {
    static const struct {
        int status;
        const char *log, *tool;
    } cases[] = {
        {127, "sh: 1: jest: not found\n", "jest"},
        {127, "env: \xe2\x80\x98node\xe2\x80\x99: No such file or directory\n", "node"},
        {127, "sh: 1: .venv/bin/python: not found\n", ".venv/bin/python"},
        {2, "make: cc: No such file or directory\nmake: *** [Makefile:2: all] Error 127\n", "cc"},
        {1, "/usr/bin/python3: No module named pytest\n", "pytest"},
        {2, "make: ./app: No such file or directory\nmake: *** [Makefile:2: all] Error 127\n", NULL},
        {126, "sh: 1: /work/shop/run: Permission denied\n", NULL},
        {1, "a.c:1: fatal error: b.h: No such file or directory\n", NULL},
        {2, "make: [Makefile:2: all] Error 127 (ignored)\nmake: *** [Makefile:3: all] Error 1\n", NULL},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(memory_release) char *tool = NULL;
        Buffer log = {(char *) cases[i].log, strlen(cases[i].log), 0};
        if (failure_lacks_tool(cases[i].status, &log, "/work/shop", &tool) != !!cases[i].tool ||
            !text_equal(tool, cases[i].tool))
            fail_msg("%s", cases[i].log);
    }
}

static void any_text_is_read_safely(void **state) {
    static const char *const pieces[] = {"a", "/",  "..",  "**",  " ",  "\\",          "'",        "\"",   "$(",  ")",
                                         ";", "\n", "cd ", "sh ", ": ", ": not found", "\xe2\x80", "\xef", ".git"};
    unsigned seed = 1;

    (void) state;
    for (int round = 0; round < 5000; round++) {
        SCOPED(buffer_release) Buffer text = {0};
        SCOPED(shell_commands_release) ShellCommands commands = {0};
        SCOPED(strings_release) Strings scripts = {0};
        SCOPED(memory_release) char *tool = NULL;
        for (int count = rand_r(&seed) % 12; count > 0; count--)
            buffer_puts(&text, pieces[(size_t) rand_r(&seed) % COUNT_OF(pieces)]);

        shell_split(buffer_text(&text), &commands);
        for (size_t i = 0; i < commands.count; i++)
            assert_true(commands.items[i].count > 0 && *commands.items[i].items[0]);
        shell_scripts(buffer_text(&text), "", &scripts);
        assert_false(failure_lacks_tool(1, &text, "/work", &tool));
        SCOPED(memory_release) char *nested = xformat("%s/.git/x", buffer_text(&text));
        assert_true(path_is_gits_own(nested) && glob_match("**/.git", nested, GLOB_EXACT_CASE));
    }
}

static void output_keeps_its_start_and_end_however_it_is_cut(void **state) {
    SCOPED(buffer_release) Buffer all = {0};
    unsigned seed = 2;

    (void) state;
    for (int line = 0; all.size < 6 * CAPTURE_TAIL; line++)
        buffer_printf(&all, "%06d\n", line);
    for (int round = 0; round < 40; round++) {
        SCOPED(buffer_release) Buffer kept = {0};
        Capture capture = {0};
        size_t size = (size_t) rand_r(&seed) % (all.size / 7) * 7 + 7, edge = size < CAPTURE_TAIL ? size : CAPTURE_TAIL;
        for (size_t at = 0, step; at < size; at += step) {
            step = 1 + (size_t) rand_r(&seed) % (size - at);
            capture_write(&capture, 1, all.data + at, step);
        }
        capture_finish(&capture, &kept);
        assert_true(size <= CAPTURE_HEAD + CAPTURE_TAIL ? kept.size == size
                                                        : kept.size < CAPTURE_HEAD + CAPTURE_TAIL + 64);
        assert_memory_equal(kept.data, all.data, edge);
        assert_memory_equal(kept.data + kept.size - edge, all.data + size - edge, edge);
    }
}

static void ranking_prefers_unflagged_then_agreed_then_small_then_first(void **state) {
    Candidate candidates[] = {
        {.tree = {"a"}, .flags = 1},           {.tree = {"b"}, .summary.added = 5},
        {.tree = {"c"}, .summary.removed = 2}, {.verification.verdict = VERDICT_FAILED},
        {.tree = {"d"}, .summary.added = 9},   {.tree = {"d"}, .summary.added = 9},
    };
    static const size_t ranks[] = {5, 4, 3, 0, 1, 2};

    (void) state;
    assert_ptr_equal(rank_candidates(candidates, COUNT_OF(candidates)), &candidates[4]);
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        assert_int_equal(candidates[i].rank, ranks[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(globs_match_as_ignore_rules_do),
        cmocka_unit_test(git_is_known_under_every_spelling),
        cmocka_unit_test(ordinary_sources_raise_no_doubt),
        cmocka_unit_test(scripts_are_told_from_the_files_that_they_read),
        cmocka_unit_test(a_missing_tool_is_told_from_a_broken_project),
        cmocka_unit_test(any_text_is_read_safely),
        cmocka_unit_test(output_keeps_its_start_and_end_however_it_is_cut),
        cmocka_unit_test(ranking_prefers_unflagged_then_agreed_then_small_then_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
