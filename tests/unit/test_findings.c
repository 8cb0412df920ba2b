#include "base/text.h"
#include "stages/tools/dialect.h"
#include "unit.h"

static void assert_mends(const char *dialect, const char *report, const char *before, const char *after) {
    SCOPED(findings_release) Findings findings = {0};
    SCOPED(buffer_release) Buffer content = {0}, out = {0};

    buffer_puts(&content, before);
    (void) dialect_read(dialect, report, &findings);
    findings_apply(&findings, "a", &content, &out);
    assert_string_equal(buffer_text(&out), after);
}

#define ERROR "a:1:1: error: no\n"

TEST(a_fixit_is_made_whole_or_not_at_all) {
    static const char *const bad[] = {
        "\"a\":{1:9-1:9}:\"x\"",      "\"a\":{3:1-3:1}:\"x\"", "\"a\":{1:3-1:2}:\"x\"",
        "\"a\":{0:1-1:1}:\"x\"",      "\"a\":{1:4-1:4}:\"x\"", "\"b\":{1:2-1:2}:\"x\"",
        "\"a\":{1:2-1:2}:\"\\000x\"", "\"a\":{1:2-1:2}:\"x",   "\"a\":{1:2-99999999999999999999:2}:\"\"",
        "\"a\":{1:2-1:2}:\"x\\",
    };

    assert_mends("fix-it", ERROR "fix-it:\"a\":{1:1-1:1}:\"(\"\nfix-it:\"a\":{1:5-1:5}:\")\"", "ab\xc3\xa9\n",
                 "(ab\xc3\xa9)\n");
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        SCOPED(memory_release) char *report = xformat(ERROR "fix-it:\"a\":{1:1-1:1}:\"(\"\nfix-it:%s", bad[i]);
        assert_mends("fix-it", report, "ab\xc3\xa9\n", "ab\xc3\xa9\n");
    }
}

TEST(repeated_fixits_and_the_alternatives_in_notes_are_left) {
    assert_mends("fix-it", ERROR "fix-it:\"a\":{1:2-1:2}:\";\"\n" ERROR "fix-it:\"a\":{1:2-1:2}:\";\"\n", "a", "a;");
    assert_mends("fix-it", ERROR "a:1:1: note: use '=='\nfix-it:\"a\":{1:1-1:2}:\"==\"\n", "=", "=");
}

TEST(only_what_a_tool_calls_safe_is_made) {
    for (int safe = 0; safe < 2; safe++) {
        SCOPED(memory_release)
        char *report = xformat("{\"level\": \"error\", \"children\": [{\"spans\": [{\"file_name\": \"a\", "
                               "\"byte_start\": 0, \"byte_end\": 1, \"suggested_replacement\": \"y\", "
                               "\"suggestion_applicability\": \"%s\"}]}]}",
                               safe ? "MachineApplicable" : "MaybeIncorrect");
        assert_mends("rustc", report, "x", safe ? "y" : "x");
    }
}

static const char *const pieces[] = {"a", " ", "\t", "\"", "\\", "\xc3\xa9", "\xf0\x9f\x98\x80", "\n"};

static void escaped_append(Buffer *out, const char *text) {
    for (const unsigned char *at = (const unsigned char *) text; *at; at++)
        if (*at == '\n' || *at == '\t')
            buffer_puts(out, *at == '\n' ? "\\n" : "\\t");
        else
            buffer_printf(out, *at >= 0x80 ? "\\%03o" : *at == '"' || *at == '\\' ? "\\%c" : "%c", *at);
}

static const char *piece_as(const char *piece, bool crlf) {
    return crlf && *piece == '\n' ? "\r\n" : piece;
}

/* A file and its mended form grow piece by piece, and the fix-its between them are reported last first. */
TEST(random_fixits_give_the_file_that_they_describe) {
    unsigned seed = 11;

    for (int run = 0; run < 2000; run++) {
        SCOPED(buffer_release) Buffer before = {0}, after = {0}, report = {0};
        bool crlf = run % 2, edited = false;
        size_t line = 2, column = 1;

        buffer_printf(&before, "%s%s", run % 3 ? "" : "\xef\xbb\xbf", piece_as("\n", crlf));
        buffer_puts(&after, before.data);
        for (int i = rand_r(&seed) % 40; i > 0; i--) {
            const char *old = pieces[(size_t) rand_r(&seed) % COUNT_OF(pieces)], *new = old;
            SCOPED(memory_release) char *start = xformat("%zu:%zu", line, column);

            edited = !edited && rand_r(&seed) % 3 == 0;
            if (edited) {
                new = rand_r(&seed) % 4 ? pieces[(size_t) rand_r(&seed) % COUNT_OF(pieces)] : "";
                old = rand_r(&seed) % 4 && !text_equal(old, new) ? old : "";
            }
            buffer_puts(&before, piece_as(old, crlf));
            buffer_puts(&after, piece_as(new, crlf));
            line += *old == '\n';
            column = *old == '\n' ? 1 : column + strlen(old);
            if (!edited)
                continue;
            SCOPED(memory_release) char *later = buffer_take(&report);
            buffer_printf(&report, ERROR "fix-it:\"a\":{%s-%zu:%zu}:\"", start, line, column);
            escaped_append(&report, new);
            buffer_printf(&report, "\"\n%s", later);
        }
        assert_mends("fix-it", buffer_text(&report), before.data, after.data);
    }
}

TEST(damaged_reports_never_split_a_character) {
    static const char *const samples[][2] = {
        {"fix-it", ERROR "fix-it:\"a\":{1:2-2:1}:\"x\\n\"\n"},
        {"rustc", "{\"level\":\"error\",\"children\":[{\"spans\":[{\"file_name\":\"a\",\"byte_start\":1,\"byte_end\":3,"
                  "\"suggested_replacement\":\"x\",\"suggestion_applicability\":\"MachineApplicable\"}]}]}"},
        {"clang-tidy", "---\nMainSourceFile: a\nDiagnostics:\n- DiagnosticMessage:\n    Replacements:\n"
                       "    - {FilePath: a, Offset: 1, Length: 2, ReplacementText: x}\n"},
    };
    static const char damage[] = "0123456789-[{:\"\n &*";
    SCOPED(buffer_release) Buffer content = {0};
    unsigned seed = 5;

    buffer_puts(&content, "a\xc3\xa9\xf0\x9f\x98\x80\nb\n");
    for (size_t run = 0; run < 8000; run++) {
        SCOPED(memory_release) char *report = xstrdup(samples[run % COUNT_OF(samples)][1]);
        SCOPED(findings_release) Findings findings = {0};
        SCOPED(buffer_release) Buffer out = {0};
        bool intact = run < COUNT_OF(samples);

        if (!intact)
            report[(size_t) rand_r(&seed) % strlen(report)] = damage[(size_t) rand_r(&seed) % sizeof damage];
        (void) dialect_read(samples[run % COUNT_OF(samples)][0], report, &findings);
        findings_apply(&findings, "a", &content, &out);
        SCOPED(memory_release) char *valid = text_to_utf8(buffer_text(&out), out.size);
        assert_string_equal(valid, buffer_text(&out));
        assert_int_equal(!buffer_equal(&content, &out), findings.count > 0 && findings.items[0].applied);
        assert_true(!intact || findings.items[0].applied);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fixit_is_made_whole_or_not_at_all),
        cmocka_unit_test(repeated_fixits_and_the_alternatives_in_notes_are_left),
        cmocka_unit_test(only_what_a_tool_calls_safe_is_made),
        cmocka_unit_test(random_fixits_give_the_file_that_they_describe),
        cmocka_unit_test(damaged_reports_never_split_a_character),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
