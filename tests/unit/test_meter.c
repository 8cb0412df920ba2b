#include <sys/param.h>

#include "gateway/proxy/meter.h"
#include "unit.h"

DEFINE_RELEASE(meter_release, Meter, meter_free)

static Meter *meter_with(int micros) {
    SCOPED(json_release)
    json_t *spec = json_pack("{s:[s], s:i, s:i, s:i, s:{s:i}}", "paths", "/call", "turns", 9, "tokens", 9000, "micros",
                             micros, "price", "output", 2000000);
    return meter_new(spec);
}

/* Makes one call, whose reply arrives in random pieces. The caller owns the meter's report. */
static json_t *call_make(Meter *meter, long status, const char *reply, unsigned *seed) {
    Reading reading = {.meter = meter, .status = status, .sent = 400};

    assert_int_equal(meter_admit(meter, "POST", "/call?beta=true", &(Error){0}), 0);
    for (size_t size; *reply; reply += size) {
        size = 1 + (size_t) rand_r(seed) % 30;
        size = MIN(size, strlen(reply));
        reading_feed(&reading, reply, size);
    }
    reading_end(&reading);
    return meter_report(meter);
}

TEST(usage_is_counted_once_however_the_reply_is_cut) {
    static const char *const replies[] = {
        "event: a\r\ndata: {\"message\": {\"usage\": {\"input_tokens\": 70, \"cache_read_input_tokens\": 30, "
        "\"output_tokens\": 1}}}\r\n\r\ndata: {\"text\": \"{\\\"usage\\\": 5}\"}\n\ndata: {\"usage\": "
        "{\"output_tokens\": 20}}\n\n",
        "data:{\"response\": {\"usage\": {\"input_tokens\": 100, \"input_tokens_details\": {\"cached_tokens\": 30}, "
        "\"output_tokens\": 20}}}\n\ndata: [DONE]\n\n",
        "{\n \"usage\": {\n  \"input_tokens\": 70,\n  \"cache_read_input_tokens\": 30,\n  \"output_tokens\": 20}}",
    };
    unsigned seed = 3;

    for (size_t run = 0; run < 300; run++) {
        SCOPED(meter_release) Meter *meter = meter_with(40);
        SCOPED(json_release) json_t *report = call_make(meter, 200, replies[run % COUNT_OF(replies)], &seed);
        Error err = {0};

        assert_int_equal(json_get_int(report, "input"), 70);
        assert_int_equal(json_get_int(report, "cache_read"), 30);
        assert_int_equal(json_get_int(report, "output"), 20);
        assert_int_equal(meter_admit(meter, "POST", "/call", &err), -EDQUOT);
        assert_non_null(strstr(err.message, "money"));
    }
}

TEST(a_reply_without_usage_is_charged_by_the_requests_size) {
    SCOPED(meter_release) Meter *meter = meter_with(40);
    SCOPED(json_release) json_t *report = call_make(meter, 200, "data: {\"usage\": {\"inp", &(unsigned){1});

    assert_int_equal(json_get_int(report, "input"), 100);
}

TEST(only_the_accounts_trouble_is_a_refusal) {
    static const struct {
        long status;
        const char *body;
        bool refused;
    } cases[] = {
        {401, "<html>", true},
        {429, "{\"error\": {\"code\": \"insufficient_quota\"}}", true},
        {400, "{\"error\": {\"message\": \"Your credit balance is too low\"}}", true},
        {429, "{\"error\": {\"code\": \"rate_limit_exceeded\"}}", false},
        {404, "{\"error\": {\"message\": \"model: Your credit balance\"}}", false},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(meter_release) Meter *meter = meter_with(40);
        SCOPED(json_release) json_t *report = call_make(meter, cases[i].status, cases[i].body, &(unsigned){1});
        assert_int_equal(json_get_text(report, "refusal") != NULL, cases[i].refused);
        assert_int_equal(json_get_int(report, "input"), 0);
        assert_int_equal(meter_admit(meter, "GET", "/call", &(Error){0}), -ENOENT);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(usage_is_counted_once_however_the_reply_is_cut),
        cmocka_unit_test(a_reply_without_usage_is_charged_by_the_requests_size),
        cmocka_unit_test(only_the_accounts_trouble_is_a_refusal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
