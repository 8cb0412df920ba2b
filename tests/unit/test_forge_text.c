#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/text.h"
#include "forge/api.h"
#include "forge/log.h"
#include "forge/shape.h"

#define STAMP "2026-01-02T03:04:05.1234567Z "
#define SECRET "0123secret-of-our-own"
#define TOKEN_TAIL "abcdefghijklmnopqrstuvwxyz0123456789"
#define HEAD "1111111111111111111111111111111111111111"
#define BASE "2222222222222222222222222222222222222222"
#define MERGE "3333333aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"

static const char *const secrets[] = {SECRET, NULL};

static void logs_lose_their_noise_and_secrets(void **state) {
    static const struct {
        const char *raw, *clean;
    } cases[] = {
        {"", ""},
        {"\xef\xbb\xbf" STAMP "##[group]Run make\r\n" STAMP "##[endgroup]\r\n" STAMP "  a\tb\r\n",
         "Run make\n  a\tb\n"},
        {STAMP "##[error]exit 1\n" STAMP "Post job cleanup.\n" STAMP "git version\n", "Error: exit 1\n"},
        {"##[error]a\nPost job cleanup.\n##[error]b\n", "Error: a\nPost job cleanup.\nError: b\n"},
        {"section_start:17:s[collapsed=true]\r\033[0K\033[36;1mTitle\033[0;m\nend"
         "section_end:18:s\r\033[0K\n"
         "section_end:18:t\r\033[0K\n",
         "Title\nend\n"},
        {STAMP "01O one \n" STAMP "01O+line\n" STAMP "01E two\n", "one line\ntwo\n"},
        {"10%\r50%\rdone\r\n\033]8;;http://a\alink\033]8;;\a\n", "done\nlink\n"},
        {"caf\xc3\xa9 \xff\a\n", "caf\xc3\xa9 \xef\xbf\xbd\n"},
        {"a ghp_\033[1m" TOKEN_TAIL " b glpat-" TOKEN_TAIL " x" SECRET "\n", "a *** b *** x***\n"},
        {"curl -H 'Authorization: Basic dTpw' https://u:p@host/a@b\n",
         "curl -H 'Authorization: ***' https://***@host/a@b\n"},
        {"-----BEGIN RSA PRIVATE KEY-----\nMIIE\n-----END RSA PRIVATE KEY-----\nnext\n", "***\nnext\n"},
        {"-----BEGIN PRIVATE KEY-----\nMIIE\nthe test failed\n", "***\nthe test failed\n"},
        {"npm_config_cache task-" TOKEN_TAIL "\n", "npm_config_cache task-" TOKEN_TAIL "\n"},
    };
    bool cut = true;

    (void) state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(memory_release) char *text = joblog_clean(cases[i].raw, strlen(cases[i].raw), 200, secrets, &cut);
        assert_string_equal(text, cases[i].clean);
        assert_false(cut);
    }
    SCOPED(memory_release) char *end = joblog_clean("one\ntwo\nth\0ree\n", 15, 8, NULL, &cut);
    assert_string_equal(end, "three\n");
    assert_true(cut);
}

static void any_bytes_give_bounded_printable_text_without_secrets(void **state) {
    static const char *const pieces[] = {
        STAMP,
        "01O+",
        "01E ",
        "\n",
        "\n",
        "\r",
        "\033",
        "\033[",
        "\033[0K",
        "\033]",
        "##[group]",
        "##[error]",
        "word ",
        "section_end:1:",
        "\xf0\x9f",
        "\xc3\xa9",
        "\xe2\x80\xae",
        "\xc2\x9b",
        "://",
        "@",
        "Post job cleanup.\n",
        "\a\n" SECRET "\n",
        "\a\n ghp_" TOKEN_TAIL "\n",
        "-----BEGIN PRIVATE KEY",
        "HEAD is now at abcdef1 Merge ",
    };
    unsigned seed = 6;

    (void) state;
    for (int round = 0; round < 3000; round++) {
        SCOPED(buffer_release) Buffer raw = {0};
        size_t limit = (size_t) rand_r(&seed) % 300;
        bool cut = false;

        for (int count = rand_r(&seed) % 40; count > 0; count--)
            if (rand_r(&seed) % 4 == 0)
                buffer_append(&raw, &(char){(char) rand_r(&seed)}, 1);
            else
                buffer_puts(&raw, pieces[(size_t) rand_r(&seed) % COUNT_OF(pieces)]);
        SCOPED(memory_release) char *text = joblog_clean(buffer_text(&raw), raw.size, limit, secrets, &cut);
        SCOPED(memory_release) char *whole = joblog_clean(buffer_text(&raw), raw.size, 100000, secrets, &(bool){0});
        SCOPED(memory_release) char *printable = text_printable(text, strlen(text), true);
        assert_true(strlen(text) <= limit);
        assert_string_equal(text, printable);
        assert_true(text_ends_with(whole, text));
        assert_int_equal(cut, strlen(whole) > limit);
        assert_null(strstr(whole, SECRET));
        assert_null(strstr(whole, TOKEN_TAIL));
        assert_null(joblog_merge(buffer_text(&raw), raw.size));
    }
}

static void the_merge_that_was_checked_out_is_found(void **state) {
    static const char log[] =
        STAMP "git fetch origin +" MERGE ":refs/remotes/pull/1/merge\n" STAMP "HEAD is now at 9999999 Older\n" STAMP
              "HEAD is now at 3333333 Merge " HEAD " into " BASE "\n";
    SCOPED(json_release) json_t *merge = joblog_merge(log, strlen(log));

    (void) state;
    assert_string_equal(json_get_label(merge, "sha"), MERGE);
    assert_string_equal(json_get_label(merge, "head"), HEAD);
    assert_string_equal(json_get_label(merge, "base"), BASE);
}

static void no_comment_makes_a_reply_unreadable(void **state) {
    static const char *const pieces[] = {"\\u0000", "\\ud83d", "\\ude00", "\\\\", "u0000", "\\\"", "\xff", "\\u00e9"};
    unsigned seed = 6;

    (void) state;
    for (int round = 0; round < 2000; round++) {
        SCOPED(buffer_release) Buffer body = {0};
        buffer_puts(&body, "\"\\ud83d\\ude00\\\\u0000");
        for (int count = rand_r(&seed) % 8; count > 0; count--)
            buffer_puts(&body, pieces[(size_t) rand_r(&seed) % COUNT_OF(pieces)]);
        buffer_puts(&body, "\"");
        SCOPED(json_release) json_t *value = api_parse(&body);
        assert_non_null(value);
        assert_non_null(text_after(json_string_value(value), "\xf0\x9f\x98\x80\\u0000"));
    }
}

static void times_are_read_in_any_zone(void **state) {
    SCOPED(json_release)
    json_t *times = json_pack("{s:s, s:s, s:s, s:s}", "utc", "2026-01-01T00:00:00Z", "east",
                              "2026-01-01T05:30:00.25+05:30", "never", "0001-01-01T00:00:00Z", "bad", "soon");

    (void) state;
    assert_int_equal(shape_time(times, "utc"), 1767225600000000);
    assert_int_equal(shape_time(times, "east"), 1767225600250000);
    assert_int_equal(shape_time(times, "never"), 0);
    assert_int_equal(shape_time(times, "bad"), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(logs_lose_their_noise_and_secrets),
        cmocka_unit_test(any_bytes_give_bounded_printable_text_without_secrets),
        cmocka_unit_test(the_merge_that_was_checked_out_is_found),
        cmocka_unit_test(no_comment_makes_a_reply_unreadable),
        cmocka_unit_test(times_are_read_in_any_zone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
