#include "base/text.h"
#include "config/config.h"
#include "stages/guard/flags/source.h"
#include "stages/tools/recording.h"
#include "unit.h"

static const Tool *tool_named(const char *name) {
    FOR_EACH_TOOL (tool)
        if (text_equal(tool->name, name))
            return tool;
    fail_msg("there is no tool '%s'", name);
    return NULL;
}

static Strings words_of(const char *line) {
    Strings words = {0};
    strings_split(&words, line, strlen(line), ' ');
    return words;
}

TEST(every_built_in_tool_loads) {
    Error err = {0};
    assert_int_equal(tools_load(&err), 0);
    FOR_EACH_TOOL (tool)
        assert_true(tool->fix_count + json_array_size(tool->focus) > 0 && json_array_size(tool->programs) > 0);
}

TEST(a_tool_is_known_behind_its_launcher) {
    static const struct {
        const char *tool, *line;
        size_t size;
    } cases[] = {
        {"black", "/a/.venv/bin/black --check .", 1},
        {"black", "python3.12 -I -m black .", 4},
        {"black", "python3 -c black", 0},
        {"black", "python3 tool.py black", 0},
        {"black", "echo black", 0},
        {"black", "blacken-docs a.md", 0},
        {"prettier", "node /a/node_modules/prettier/bin/prettier.cjs -c .", 2},
        {"clang-format", "clang-format-14 -n a.c", 1},
        {"compiler", "x86_64-linux-gnu-gcc-12 a.c", 1},
        {"gofumpt", "go run mvdan.cc/gofumpt@v0.7.0 -l .", 3},
        {"gofumpt", "go", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(strings_release) Strings words = words_of(cases[i].line);
        assert_int_equal(tool_launcher_size(tool_named(cases[i].tool), &words), cases[i].size);
    }
}

TEST(only_the_checking_options_are_dropped) {
    static const char *const cases[][2] = {
        {"format --check --line-length 9 a.py", "format --line-length 9 a.py"},
        {"check --output-format github --output-format=full --output-formats a", "check --output-formats a"},
        {"check --exit-non-zero-on-fix -- --check", "check -- --check"},
        {"check -o", "check"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(strings_release) Strings words = words_of(cases[i][0]), kept = {0};
        tool_arguments_keep(tool_named("ruff"), words.items, &kept);
        SCOPED(memory_release) char *line = strings_join(&kept, " ");
        assert_string_equal(line, cases[i][1]);
    }
}

TEST(a_fault_in_a_tools_file_is_named_with_its_line) {
    static const char *const cases[][2] = {
        {"programs: [a]\n", "needs 'fixes'"},
        {"programs: [a]\nfixes:\n  - {fixer: tidy, run: fix}\n", "a.yml:3"},
        {"programs: [a]\nfixes:\n  - fixer: lint\n    run: fix\n    when: '('\n", "a.yml:5"},
        {"programs: [a]\nfixes:\n  - {fixer: lint, run: fix, finds: x}\n", "(?<file>"},
        {"programs: [a]\nfixes:\n  - {fixer: lint, run: fix, sign: x}\n", "go together"},
        {"programs: [a]\ndorp: [b]\nfixes: []\n", "a.yml:2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(json_release) json_t *tool = NULL;
        Error err = {0};
        Buffer text = {(char *) cases[i][0], .size = strlen(cases[i][0])};
        assert_int_equal(config_parse_tool("a.yml", &text, &tool, &err), -EINVAL);
        if (!strstr(err.message, cases[i][1]))
            fail_msg("%s", err.message);
    }
}

static const char record[] = "2 1 1\0/a/b\0002\0ruff\0a b.py\0001\0A=b\0"
                             "1 0 0\0/a\0001\0make\0000\0";

TEST(a_record_gives_its_calls_in_the_order_of_starting) {
    SCOPED(program_calls_release) ProgramCalls calls = {0};

    program_calls_read(&(Buffer){(char *) record, .size = sizeof record - 1}, &calls);
    assert_int_equal(calls.count, 2);
    assert_string_equal(calls.items[1].words.items[1], "a b.py");
    assert_string_equal(calls.items[1].env.items[0], "A=b");
    assert_true(calls.items[1].decisive && !calls.items[0].decisive);
    assert_ptr_equal(program_call_parent(&calls, &calls.items[1]), &calls.items[0]);
    assert_null(program_call_parent(&calls, &calls.items[0]));
}

/* The check can write to the record, and a walk up the parents must still end. */
TEST(a_damaged_record_gives_only_whole_calls_with_earlier_parents) {
    unsigned seed = 1;

    for (int round = 0; round < 5000; round++) {
        SCOPED(program_calls_release) ProgramCalls calls = {0};
        SCOPED(buffer_release) Buffer damaged = {0};

        buffer_append(&damaged, record, 1 + (size_t) rand_r(&seed) % (sizeof record - 1));
        for (int left = rand_r(&seed) % 4; left > 0; left--)
            damaged.data[(size_t) rand_r(&seed) % damaged.size] = "\0 -129x"[rand_r(&seed) % 7];
        program_calls_read(&damaged, &calls);
        for (size_t i = 0; i < calls.count; i++) {
            const ProgramCall *parent = program_call_parent(&calls, &calls.items[i]);
            assert_true(calls.items[i].words.count > 0 && (!parent || parent < &calls.items[i]));
        }
    }
}

static bool change_is(bool (*test)(const PatchFile *), const char *path, const char *before, const char *after) {
    return test(&(PatchFile){.path = (char *) path,
                             .before = {ENTRY_FILE, {(char *) before, .size = strlen(before)}},
                             .after = {ENTRY_FILE, {(char *) after, .size = strlen(after)}}});
}

TEST(wrapping_is_told_from_a_change_of_meaning) {
    static const struct {
        const char *before, *after;
        bool only_wraps;
    } cases[] = {
        {"assert f(a, b) == c\n", "assert f(\n    a,\n    b,\n) == c\n", true},
        {"assert f(a) == c\n", "assert (\n    f(a) == c\n)\n", true},
        {"assert f(a, b) == c\n", "assert f(\n    b,\n    a,\n) == c\n", false},
        {"assert a == b, 'why'\n", "assert (\n    a == b, 'why'\n)\n", false},
        {"assert (a)\n", "assert (\n    a,\n)\n", false},
        {"assert not (a or b)\n", "assert (\n    not a or b\n)\n", false},
        {"assert a == 'b c'\n", "assert a == 'b  c'\n", false},
        {"if a:\n    f()\nassert b\n", "if a:\n    f()\n    assert b\n", false},
        {"assert a\n", "assert a  # noqa\n", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (change_is(change_only_wraps, "tests/test_a.py", cases[i].before, cases[i].after) != cases[i].only_wraps)
            fail_msg("%s", cases[i].after);
}

TEST(a_respelling_is_prose_only_outside_code) {
    assert_true(change_is(change_is_prose, "README.md", "teh\n", "the\n"));
    assert_true(change_is(change_is_prose, "a.py", "a = 1  # teh\n", "a = 1  # the\n"));
    assert_false(change_is(change_is_prose, "a.py", "a = 'teh'\n", "a = 'the'\n"));
    assert_false(change_is(change_is_prose, "a.py", "teh = 1\n", "the = 1\n"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_built_in_tool_loads),
        cmocka_unit_test(a_tool_is_known_behind_its_launcher),
        cmocka_unit_test(only_the_checking_options_are_dropped),
        cmocka_unit_test(a_fault_in_a_tools_file_is_named_with_its_line),
        cmocka_unit_test(a_record_gives_its_calls_in_the_order_of_starting),
        cmocka_unit_test(a_damaged_record_gives_only_whole_calls_with_earlier_parents),
        cmocka_unit_test(wrapping_is_told_from_a_change_of_meaning),
        cmocka_unit_test(a_respelling_is_prose_only_outside_code),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
