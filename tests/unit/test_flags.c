/* Properties of the guard's text scanners, on seeded random sources. */
#include "git_fixture.h"
#include "stages/common/pattern.h"
#include "stages/guard/flags/flags.h"

enum { ROUNDS = 300 };

static const char *const paths[] = {"a.py",         "a.rs",           "a.c",        "a.js",     "a.md",
                                    "package.json", "pyproject.toml", "Cargo.toml", "Makefile", "requirements.txt"};

/* Openings without their ends, ends without their openings, and bytes that are no text. */
static const char *random_source(void) {
    static const char *const pieces[] = {"#[cfg(test)]\n",
                                         "#[test]",
                                         "mod t {\n",
                                         "}\n",
                                         "/// ```\n",
                                         ">>> f()\n",
                                         "\"\"\"",
                                         "#ifdef TEST\n",
                                         "#endif\n",
                                         "int main(",
                                         "assert(x)",
                                         "# noqa",
                                         "exit(0)",
                                         "def f():",
                                         "\n",
                                         "\r\n",
                                         "    ",
                                         "\t",
                                         "\\",
                                         "[project]",
                                         "[",
                                         "]",
                                         "\"",
                                         "\xff",
                                         "\xef\xbb\xbf",
                                         "x = 1\n",
                                         "pytest\n",
                                         "all: a.c",
                                         "{",
                                         "if __name__ == 1:\n",
                                         "dependencies = ["};
    Buffer text = {0};

    for (unsigned left = random_below(40); left > 0; left--)
        buffer_puts(&text, RANDOM_OF(pieces));
    buffer_puts(&text, "\n");
    return kept(buffer_take(&text));
}

static unsigned flags_of(const char *path, const char *before, const char *after) {
    SCOPED(entry_release) Entry old = entry_of(ENTRY_FILE, before), new = entry_of(ENTRY_FILE, after);
    PatchFile file = {(char *) path, old, new};
    SCOPED(flag_set_release) FlagSet raised = {0};

    if (!manifest_flag(&file, &raised)) {
        inline_tests_flag(&file, &raised);
        suppressions_flag(&file, &raised);
    }
    assert_int_equal(raised.flags != 0, json_array_size(raised.reasons) > 0);
    FOR_EACH_ITEM (reason, raised.reasons)
        assert_null(strpbrk(json_get_text(reason, "reason"), "\r\n\033"));
    return raised.flags;
}

TEST(what_a_file_already_had_raises_no_doubt_and_any_change_is_explained_in_one_line) {
    for (int round = 0; round < ROUNDS; round++) {
        const char *path = RANDOM_OF(paths), *source = random_source();
        assert_int_equal(flags_of(path, source, source), 0);
        (void) flags_of(path, source, random_source());
    }
}

TEST(an_added_suppression_or_exit_is_found_whatever_surrounds_it) {
    static const char *const lines[] = {"y = 2  # noqa\n", "\tsys.exit(0)\r\n", "#[allow(unused)]\n", "// NOLINT"};

    for (int round = 0; round < ROUNDS; round++) {
        const char *path = paths[random_below(4)], *head = random_source(), *tail = random_source();
        assert_int_not_equal(flags_of(path, kept(xformat("%s\n%s", head, tail)),
                                      kept(xformat("%s%s\n%s", head, RANDOM_OF(lines), tail))),
                             0);
    }
}

TEST(a_nul_byte_hides_nothing_that_follows_it) {
    SCOPED(entry_release) Entry after = entry_of(ENTRY_FILE, "x");
    SCOPED(flag_set_release) FlagSet raised = {0};

    buffer_append(&after.content, "\0 # noqa", 8);
    suppressions_flag(&(PatchFile){(char *) "a.py", {0}, after}, &raised);
    assert_int_equal(raised.flags, FLAG_CHANGES_CHECK);
}

TEST(matches_and_the_rest_add_up_to_the_text) {
    for (int round = 0; round < ROUNDS; round++) {
        SCOPED(entry_release) Entry file = entry_of(ENTRY_FILE, random_source());
        SCOPED(strings_release) Strings words = {0};
        SCOPED(buffer_release) Buffer rest = {0};

        assert_true(match_all("\\w*", &file.content, &words));
        match_remove("\\w*", &file.content, &rest);
        assert_false(match_text("\\w", buffer_text(&rest)));
        assert_int_equal(strlen(kept(strings_join(&words, ""))) + rest.size, file.content.size);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(what_a_file_already_had_raises_no_doubt_and_any_change_is_explained_in_one_line),
        FIXTURE_TEST(an_added_suppression_or_exit_is_found_whatever_surrounds_it),
        FIXTURE_TEST(a_nul_byte_hides_nothing_that_follows_it),
        FIXTURE_TEST(matches_and_the_rest_add_up_to_the_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
