#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/text.h"
#include "git/checkout/checkout_git.h"
#include "stages/prepare/transfer/orphans.h"

static void an_address_keeps_all_but_its_credentials(void **state) {
    static const char *const cases[][2] = {
        {"https://me:word@host/a.git", "https://host/a.git"},
        {"https://host/a.git?token=word", "https://host/a.git"},
        {"git@host:a.git", "git@host:a.git"},
        {"me:word@host:a.git", "host:a.git"},
        {"/srv/a@b.git", "/srv/a@b.git"},
        {"file:///srv/a@b?.git", "file:///srv/a@b?.git"},
        {"origin", "origin"},
        {"ext::send word", NULL},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(memory_release) char *plain = url_without_credentials(cases[i][0]);
        assert_string_equal(plain ?: "none", cases[i][1] ?: "none");
    }
}

static void no_part_of_a_random_password_or_query_stays(void **state) {
    static const char letters[] = "XXX@:/?#&=%.";
    unsigned seed = 11;

    (void) state;
    for (int round = 0; round < 5000; round++) {
        char secret[8] = "";
        for (size_t i = 0; i + 1 < sizeof secret; i++)
            secret[i] = letters[(size_t) rand_r(&seed) % strlen(letters)];
        SCOPED(memory_release)
        char *url = round % 2 ? xformat("https://me:%s@host/a", secret) : xformat("https://host/a?%s", secret);
        SCOPED(memory_release) char *plain = url_without_credentials(url);
        assert_string_equal(plain ?: "https://host/a", "https://host/a");
    }
}

static void output_belongs_to_the_source_that_it_fits_best(void **state) {
    static const struct {
        const char *gone, *living, *output;
        bool is_orphan;
    } cases[] = {
        {"src/index.ts", "src/a/index.ts", "dist/index.js", true},
        {"src/index.ts", "src/a/index.ts", "dist/a/index.js", false},
        {"lib/part.js", "src/part.ts", "dist/part.js", false},
        {"src/shop/Cart.java", "src/shop/Carton.java", "target/classes/shop/Cart$1.class", true},
        {"parser.y", "main.c", "parser.c", true},
        {"tests/local.json", "main.c", "config/local.json", false},
        {"config.js", "main.js", "config.yaml", false},
        {"src/part.ts", "main.js", "vendor/part.js", false},
    };

    (void) state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(strings_release) Strings gone = {0}, living = {0};
        SCOPED(orphans_release) Orphans orphans = {0};
        strings_add(&gone, cases[i].gone);
        strings_add(&living, cases[i].living);
        orphans_set(&orphans, &gone, &living);
        if (orphans_cover(&orphans, cases[i].output, S_IFREG | 0644) != cases[i].is_orphan)
            fail_msg("%s", cases[i].output);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_address_keeps_all_but_its_credentials),
        cmocka_unit_test(no_part_of_a_random_password_or_query_stays),
        cmocka_unit_test(output_belongs_to_the_source_that_it_fits_best),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
