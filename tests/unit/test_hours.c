#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <time.h>

#include <cmocka.h>

#include "base/quantity.h"
#include "config/hours.h"
#include "unit.h"

static bool is_inside(int from, int until, uint64_t usec) {
    time_t seconds = (time_t) (usec / USEC_PER_SEC);
    struct tm local;

    localtime_r(&seconds, &local);
    return (local.tm_hour * 60 + local.tm_min - from + 1440) % 1440 < (until - from + 1440) % 1440;
}

/* Around both changes of the clocks, waiting for each opening in turn ends in the window within two days. */
TEST(waiting_for_the_opening_reaches_the_window) {
    static const uint64_t changes[] = {1774746000, 1792890000};
    unsigned seed = 7;

    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    for (int i = 0; i < 5000; i++) {
        int from = rand_r(&seed) % 1440, until = (from + 1 + rand_r(&seed) % 1439) % 1440;
        uint64_t start = (changes[i % 2] - 86400 + (uint64_t) rand_r(&seed) % 172800) * USEC_PER_SEC, now = start;
        char hours[32];

        snprintf(hours, sizeof hours, i % 3 ? "%02d:%02d-%02d:%02d" : "%d:%02d - %d:%02d", from / 60, from % 60,
                 until / 60, until % 60);
        for (uint64_t opening; (opening = hours_opening(hours, now)) != 0; now = opening) {
            assert_false(is_inside(from, until, now));
            assert_in_range(opening, now + 1, start + 2 * USEC_PER_DAY);
        }
        assert_true(is_inside(from, until, now));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(waiting_for_the_opening_reaches_the_window)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
