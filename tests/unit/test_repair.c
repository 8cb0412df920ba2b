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
#include "stages/promote/staleness.h"
#include "stages/race/fixer_plan.h"
#include "stages/race/repair_result.h"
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

    RepairResult result = {.candidates = {candidates, COUNT_OF(candidates)}};

    (void) state;
    repair_result_conclude(&result, "");
    json_release(&result.kept);
    assert_int_equal(result.outcome, REPAIR_FIXED);
    assert_ptr_equal(repair_result_winner(&result), &candidates[4]);
    for (size_t i = 0; i < COUNT_OF(ranks); i++)
        assert_int_equal(candidates[i].rank, ranks[i]);
}

static json_t *parsed(const char *text) {
    SCOPED(memory_release) char *copy = xstrdup(text);

    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    json_t *value = json_loads(copy, 0, NULL);
    assert_non_null(value);
    return value;
}

static void assert_keys(json_t *taken, const char *expected) {
    SCOPED(json_release) json_t *object = taken;
    SCOPED(strings_release) Strings keys = {0};

    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        strings_add(&keys, json_object_iter_key(at));
    strings_sort(&keys);
    SCOPED(memory_release) char *joined = strings_join(&keys, " ");
    assert_string_equal(joined, expected);
}

static Project *project_with_every_key(void) {
    SCOPED(json_release)
    json_t *keys = parsed(
        "{'name': 'shop', 'remote': 'r', 'branch': 'main', 'ref': 'refs/heads/main', 'ssh_key_file': '/k',"
        " 'ssh_known_hosts': '/h', 'git_crypt_key_file': '/c', 'leave_out': ['big'], 'poll': 1, 'poll_check': true,"
        " 'nightly': '03:00', 'hooks': {}, 'forge': {}, 'watch': {}, 'env': {'A': '1'}, 'network': ['npm'], 'routes': "
        "[],"
        " 'untrusted_routes': true, 'expose': ['/e'], 'include': ['i'], 'rootfs': 'f', 'limits': {'pids': 9},"
        " 'runtime': {'trusted': 'crun'}, 'timeout': 2, 'protect': ['p'], 'allow': ['a'], 'generated': ['g'],"
        " 'active': 'x', 'daily': {}, 'stale': {}, 'pipelines': {}, 'stages': {}, 'models': {}, 'setup': 's',"
        " 'services': [], 'checks': [{'name': 'c', 'run': 'make'}], 'repeat': 2, 'known_failures': ['k'],"
        " 'fixers': [{'name': 'gen', 'use': 'command', 'run': 'make gen', 'round': 2}], 'default_fixers': true,"
        " 'detected': {}, 'a_later_key': 1}");
    return project_new(keys);
}

/* If either changes, every stored fix is verified again, or loses its `auto`. */
static void stored_digests_keep_their_values(void **state) {
    SCOPED(project_release) Project *project = project_with_every_key();
    SCOPED(memory_release) char *rules = staleness_rules(project);
    Candidate chain = {.chain = {(char *[]){"format", "gen", NULL}, 2}};
    SCOPED(json_release) json_t *makers = makers_of(project, &(RepairHistory){0}, &chain);
    SCOPED(json_release)
    json_t *expected = parsed("[{'name': 'format', 'definition': '4a4ce89e9c6059bf8e89e5c1b6b25c2c'},"
                              " {'name': 'gen', 'definition': 'd854a3866f7148bd2f10d9a75246fe3f'}]");

    (void) state;
    assert_string_equal(rules, "8989ddd7211af09988ae9717aa48f32c");
    assert_true(json_equal(makers, expected));
}

static void a_key_stays_with_darnd_unless_its_option_shares_it(void **state) {
    SCOPED(project_release) Project *project = project_with_every_key();

    (void) state;
    assert_keys(project_share(project, OPTION_TO_WORKER),
                "allow branch checks default_fixers detected env expose fixers generated known_failures leave_out "
                "limits name network protect ref repeat rootfs runtime services setup timeout untrusted_routes");
    assert_keys(project_share(project, OPTION_TO_SHELL),
                "checks env expose include leave_out limits name network rootfs runtime services setup timeout");
}

static void a_result_is_written_as_it_was_read_without_absent_keys(void **state) {
    static const char *const rows[] = {
        "{'outcome': 'infra', 'reason': 'no room', 'winner': null, 'candidates': []}",
        "{'outcome': 'green', 'reason': '', 'winner': null, 'candidates': [], 'drift': false, 'warm': true,"
        " 'known_failures': [], 'origin': 'default'}",
        "{'outcome': 'grouped', 'reason': '', 'winner': null, 'candidates': [], 'group': 0, 'group_sha': 'a1'}",
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        SCOPED(json_release) json_t *value = parsed(rows[i]), *written = json_object();
        SCOPED(repair_result_release) RepairResult result = repair_result_read(value);
        assert_int_equal(repair_result_write(&result, written, &(Error){0}), 0);
        assert_true(json_equal(value, written));
    }
}

static void reading_a_result_trusts_nothing_unknown(void **state) {
    SCOPED(json_release)
    json_t *value = parsed("{'outcome': 'great', 'origin': 'royal', 'candidates': [{'fixer': 'a', 'verdict': 'super',"
                           " 'flags': ['guess', 'odd'], 'commit': 'a1', 'makers': []}]}");
    SCOPED(repair_result_release) RepairResult result = repair_result_read(value);
    const Candidate *candidate = result.candidates.items;

    (void) state;
    assert_int_equal(result.outcome, REPAIR_INFRA);
    assert_int_equal(result.origin, ORIGIN_UNTRUSTED);
    assert_int_equal(candidate->verification.verdict, VERDICT_ERROR);
    assert_int_equal(candidate->flags, FLAG_GUESS);
    assert_string_equal(candidate->commit.hex, "");
    assert_null(candidate->makers);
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
        cmocka_unit_test(stored_digests_keep_their_values),
        cmocka_unit_test(a_key_stays_with_darnd_unless_its_option_shares_it),
        cmocka_unit_test(a_result_is_written_as_it_was_read_without_absent_keys),
        cmocka_unit_test(reading_a_result_trusts_nothing_unknown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
