/* Masking of secrets, also where text is cut or comes in pieces. */
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/redact.h"
#include "base/text.h"
#include "stages/common/capture.h"
#include "stages/results/digest.h"
#include "unit.h"

/* Every secret here is made of this, and nothing else has a Q, so any that is left is a leak. */
#define Q12 "Q1Q2Q3Q4Q5QQ"
#define Q36 Q12 Q12 Q12
#define KEY_LINE Q36 Q12 Q12 "QQQQ\n"
#define OWN "Q-own " Q12 " Q"

static const char *const secrets[] = {
    "ghp_" Q36,
    "github_pat_" Q36,
    "glpat-" Q36,
    "npm_" Q36,
    "AKIA" Q12 "QQQQ",
    "sk-ant-api03-" Q36,
    "xoxb-" Q36,
    "eyJ" Q12 "." Q12 "." Q12,
    "Authorization: Bearer " Q12,
    "{\"authorization\": \"Basic " Q12 "\"}",
    "https://Q:" Q12 "@host/path",
    "https://host/path?a=1&access_token=" Q12,
    "AWS_SECRET_ACCESS_KEY=" Q36 "QQQQ",
    "-----BEGIN RSA PRIVATE KEY-----\n" KEY_LINE KEY_LINE KEY_LINE "QQ==\n-----END RSA PRIVATE KEY-----",
    "\"-----BEGIN PRIVATE KEY-----\\n" Q36 "\\n-----END PRIVATE KEY-----\\n\"",
    OWN,
};

static int own_learn(void **state) {
    (void) state;
    redact_learn(OWN, strlen(OWN));
    return 0;
}

TEST(secrets_go_and_their_surroundings_stay) {
    static const struct {
        const char *raw, *masked;
    } cases[] = {
        {"xghp_" Q36 ".", "x***."},
        {"a \033[1mghp_\033[0m" Q36 " b", "a *** b"},
        {"> Authorization: token abc\n> Host: a", "> Authorization: ***\n> Host: a"},
        {"postgres://shop:pw@db/shop", "postgres://***@db/shop"},
        {"1 | -----BEGIN PRIVATE KEY-----\n2 | " KEY_LINE "it failed\n", "1 | ***\nit failed\n"},
        {"QQ\n" KEY_LINE "-----END EC PRIVATE KEY-----\nnext", "***\nnext"},
        {"ghp_" Q36 OWN "ghp_" Q36, "***"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(memory_release) char *masked = redact(cases[i].raw, NULL);
        assert_string_equal(masked, cases[i].masked);
    }
}

TEST(ordinary_output_stays_exact) {
    static const char text[] = "\033[31mFAILED\033[0m test_authorization: assert 1 == 2\n"
                               "auth.c:3: authorization = authorization_from_request(request);\n"
                               "ssh://git@host/shop.git docker://alpine@sha256:1234 http://localhost:80/a@b\n"
                               "task-abcdefghijklmnopqrstuvwxyz0123456789 highs_solver_for_mixed_problems\n"
                               "-----BEGIN CERTIFICATE-----\n" KEY_LINE "-----END CERTIFICATE-----\ns3 \xff\n";

    redact_learn("s3", 2);
    SCOPED(memory_release) char *masked = redact(text, NULL);
    assert_string_equal(masked, text);
}

TEST(only_words_for_people_are_masked_in_a_report) {
    SCOPED(json_release)
    json_t *report =
        json_pack("{s:[{s:s, s:s, s:{s:[s]}}]}", "candidates", "patch", OWN, "reason", OWN, "details", "said", OWN);
    SCOPED(json_release) json_t *before = json_deep_copy(report), *masked = redact_json_prose(report);
    SCOPED(json_release)
    json_t *expected =
        json_pack("{s:[{s:s, s:s, s:{s:[s]}}]}", "candidates", "patch", OWN, "reason", "***", "details", "said", "***");
    SCOPED(buffer_release) Buffer lines = {0};
    static const char transcript[] = "{\"a\":\"https://u:p@h\\n-----BEGIN PRIVATE KEY-----\"}\n{\"cut " OWN;

    assert_true(json_equal(masked, expected) && json_equal(report, before));
    redact_append_json_lines(&lines, transcript, strlen(transcript));
    assert_string_equal(lines.data, "{\"a\":\"https://***@h\\n***\"}\n{\"cut ***");
}

static void text_invent(Buffer *out, size_t size, unsigned *seed) {
    static const char *const fillers[] = {"word", "make: Error 1\n", "://", "@", "\033[0m", "caf\xc3\xa9", "\n"};

    while (out->size < size) {
        bool secret = rand_r(seed) % 2;
        buffer_printf(out, "%s ",
                      secret ? secrets[(size_t) rand_r(seed) % COUNT_OF(secrets)]
                             : fillers[(size_t) rand_r(seed) % COUNT_OF(fillers)]);
    }
}

static void assert_masks_whole(const char *data, size_t size) {
    SCOPED(buffer_release) Buffer masked = {0};

    redact_append(&masked, data, size);
    if (strchr(buffer_text(&masked), 'Q'))
        fail_msg("a secret is left in: %.300s", strchr(masked.data, 'Q'));
}

TEST(no_cut_leaves_half_a_secret) {
    unsigned seed = 11;

    for (int round = 0; round < 1000; round++) {
        SCOPED(buffer_release) Buffer text = {0};
        text_invent(&text, (size_t) rand_r(&seed) % 900 + 1, &seed);
        size_t limit = (size_t) rand_r(&seed) % text.size;
        size_t head = redact_head_size(text.data, text.size, limit),
               tail = redact_tail_size(text.data, text.size, limit);
        assert_true(head <= limit && tail <= limit && limit - head < 300 && limit - tail < 300);
        assert_masks_whole(text.data, text.size);
        assert_masks_whole(text.data, head);
        assert_masks_whole(text.data + text.size - tail, tail);

        SCOPED(memory_release) char *once = redact(text.data, NULL), *twice = redact(once, NULL);
        SCOPED(memory_release) char *last = text_last_line(text.data, text.size);
        SCOPED(memory_release)
        char *excerpt = failure_digest(&(FailureOutput){.log = text.data, .size = text.size}).excerpt;
        assert_string_equal(once, twice);
        assert_null(strchr(last, 'Q'));
        assert_null(strchr(excerpt, 'Q'));
    }
}

/* What the capture reports of the text, when that comes in pieces of any size. */
static void capture_in_pieces(const Buffer *text, unsigned *seed, Buffer *reported, Buffer *kept) {
    SCOPED(fd_release) int saved = dup(STDOUT_FILENO), file = memfd_create("reported", 0);
    Capture capture = {.part = "check"};

    (void) fflush(stdout);
    (void) dup2(file, STDOUT_FILENO);
    for (size_t at = 0, size = 0; at < text->size; at += size) {
        size = (size_t) rand_r(seed) % (text->size < 5000 ? 50 : 9000) + 1;
        size = size < text->size - at ? size : text->size - at;
        capture_write(&capture, 1, text->data + at, size);
    }
    capture_finish(&capture, kept);
    (void) dup2(saved, STDOUT_FILENO);
    assert_true(lseek(file, 0, SEEK_SET) == 0 && fd_read_all(file, GIB, reported) == 0);
}

TEST(output_in_any_pieces_is_reported_masked_and_kept_exact) {
    unsigned seed = 12;

    for (int round = 0; round < 130; round++) {
        SCOPED(buffer_release) Buffer text = {0}, reported = {0}, kept = {0};
        text_invent(&text, round < 100 ? 2000 : CAPTURE_HEAD + (size_t) rand_r(&seed) % (4 * CAPTURE_TAIL), &seed);
        buffer_puts(&text, "the end\n");
        capture_in_pieces(&text, &seed, &reported, &kept);
        assert_null(strchr(buffer_text(&reported), 'Q'));
        assert_non_null(strstr(buffer_text(&reported), "the end"));
        assert_masks_whole(kept.data, kept.size);
        assert_true(text.size > CAPTURE_HEAD + CAPTURE_TAIL || buffer_equal(&text, &kept));
    }
}

TEST(no_text_makes_masking_slow) {
    static const char *const pieces[] = {"src/shop.c:12:3: warning: unused variable 'total' [-Wunused]\n",
                                         "eyJ-",
                                         "://a",
                                         "://a:",
                                         "?sig",
                                         "-----BEGIN PRIVATE KEY-----\n",
                                         "A\n",
                                         "authorization: ",
                                         "authorization:",
                                         "-token=",
                                         "ghp_",
                                         "\033[0m"};

    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        SCOPED(buffer_release) Buffer text = {0}, masked = {0};
        buffer_puts(&text, "start\n");
        while (text.size < (i == 0 ? 32 : 1) * MIB)
            buffer_puts(&text, pieces[i]);
        clock_t start = clock();
        redact_append(&masked, text.data, text.size);
        double seconds = (double) (clock() - start) / CLOCKS_PER_SEC;
        if (i == 0)
            print_message("32 MiB of a compiler's output took %.2f s\n", seconds);
        assert_true(seconds < 10);
        assert_true(i > 0 || buffer_equal(&text, &masked));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(secrets_go_and_their_surroundings_stay),
        cmocka_unit_test(ordinary_output_stays_exact),
        cmocka_unit_test(only_words_for_people_are_masked_in_a_report),
        cmocka_unit_test(no_cut_leaves_half_a_secret),
        cmocka_unit_test(output_in_any_pieces_is_reported_masked_and_kept_exact),
        cmocka_unit_test(no_text_makes_masking_slow),
    };
    return cmocka_run_group_tests(tests, own_learn, NULL);
}
