#include "base/quantity.h"
#include "base/text.h"
#include "stages/fixers/agent/dialect.h"
#include "unit.h"

static const char openai[] =
    "{\"choices\":[{\"finish_reason\":\"stop\",\"message\":{\"content\":\"Hi\",\"tool_calls\":["
    "{\"id\":\"a\",\"function\":{\"name\":\"run\",\"arguments\":\"{\\\"command\\\":\\\"ls\\\"}\"}},"
    "{\"id\":\"a\",\"function\":{\"name\":\"run\",\"arguments\":\"{\\\"comm\"}},"
    "{\"function\":{\"name\":\"read\",\"arguments\":{\"path\":\"x\"}}}]}}],"
    "\"usage\":{\"prompt_tokens\":10,\"completion_tokens\":2,\"prompt_tokens_details\":{\"cached_tokens\":4}}}";
static const char anthropic[] = "{\"stop_reason\":\"max_tokens\",\"content\":[{\"type\":\"new_kind\",\"data\":[1]},{"
                                "\"type\":\"text\",\"text\":\" \"},"
                                "{\"type\":\"tool_use\",\"id\":\"t\",\"name\":\"run\",\"input\":{\"command\":\"ls\"}}],"
                                "\"usage\":{\"input_tokens\":1,\"output_tokens\":2,\"cache_read_input_tokens\":4,"
                                "\"cache_creation_input_tokens\":8}}";

TEST(loose_calls_are_made_fit_to_send_back) {
    SCOPED(completion_release) Completion reply = {0};

    assert_int_equal(completion_parse(&dialect_openai, openai, strlen(openai), 7, &reply, &(Error){0}), 0);
    SCOPED(memory_release) char *calls = json_dumps(reply.calls, JSON_COMPACT);
    assert_string_equal(calls, "[{\"id\":\"a\",\"name\":\"run\",\"arguments\":{\"command\":\"ls\"}},"
                               "{\"id\":\"darn_7_1\",\"name\":\"run\"},"
                               "{\"id\":\"darn_7_2\",\"name\":\"read\",\"arguments\":{\"path\":\"x\"}}]");
    FOR_EACH_ITEM (call, json_object_get(reply.message, "tool_calls"))
        assert_non_null(json_get_text(json_object_get(call, "function"), "arguments"));
    assert_memory_equal(&reply.tokens, (&(Tokens){6, 2, 4, 0}), sizeof(Tokens));
}

TEST(unknown_blocks_are_kept_and_cached_input_is_counted) {
    SCOPED(completion_release) Completion reply = {0};

    assert_int_equal(completion_parse(&dialect_anthropic, anthropic, strlen(anthropic), 0, &reply, &(Error){0}), 0);
    const json_t *content = json_object_get(reply.message, "content");
    assert_int_equal(json_array_size(content), 2);
    assert_string_equal(json_get_text(json_array_get(content, 0), "type"), "new_kind");
    assert_true(reply.truncated);
    assert_int_equal(spend_of(&(Model){0}, reply.tokens, 1).tokens, 15);
}

static json_t *value_any(unsigned *seed) {
    static const char *const values[] = {"null", "-1",  "9223372036854775807", "1.5", "\"\"", "\"text\"", "[]", "[1]",
                                         "{}",   "true"};
    return json_loads(values[(size_t) rand_r(seed) % COUNT_OF(values)], JSON_DECODE_ANY, NULL);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void shape_spoil(json_t *value, unsigned *seed) {
    const char *key = NULL;
    json_t *member = NULL;

    json_object_foreach (value, key, member)
        if (rand_r(seed) % 12 == 0)
            json_object_iter_set_new(value, json_object_key_to_iter(key), value_any(seed));
        else
            shape_spoil(member, seed);
    FOR_EACH_ITEM (item, value)
        if (rand_r(seed) % 12 == 0)
            json_array_set_new(value, item_index, value_any(seed));
        else
            shape_spoil(item, seed);
}

TEST(any_reply_is_usable_or_refused_with_a_reason) {
    const Model model = {.price.input = 1000000000000};
    unsigned seed = 5, usable = 0, rounds = 4000;

    for (unsigned round = 0; round < rounds; round++) {
        SCOPED(json_release) json_t *document = json_loads(round % 2 ? openai : anthropic, 0, NULL);
        SCOPED(completion_release) Completion reply = {0};
        SCOPED(http_reply_release) HttpReply http = {.status = 400};
        Error err = {0};

        shape_spoil(document, &seed);
        json_append_line(&http.body, document);
        if (round % 5 == 0)
            http.body.data[(size_t) rand_r(&seed) % http.body.size] = (char) rand_r(&seed);
        assert_non_null(text_after(refusal_read(&http).text, "HTTP 400"));
        int r = completion_parse(round % 2 ? &dialect_openai : &dialect_anthropic, http.body.data, http.body.size, 0,
                                 &reply, &err);
        Spend spend = spend_of(&model, reply.tokens, 1);
        assert_true(spend.tokens >= 0 && spend.micros >= 0);
        assert_true(r == 0 || (r == -EBADMSG && strstr(err.message, "malformed: ")));
        usable += r == 0;
        FOR_EACH_ITEM (call, r == 0 ? reply.calls : NULL)
            assert_true(reply.message && *json_get_label(call, "id") && *json_get_label(call, "name"));
    }
    assert_in_range(usable, rounds / 10, rounds - rounds / 10);
}

TEST(a_wait_is_read_in_each_of_its_forms) {
    static const struct {
        const char *headers;
        int64_t usec;
    } cases[] = {
        {"retry-after: 2", 2000000},
        {"Retry-After: 9\nretry-after-ms: 1.5", 1500},
        {"Retry-After-Ms: soon\nRetry-After: 0", 0},
        {"Retry-After: Thu, 01 Jan 1970 00:01:40 GMT", 40000000},
        {"Retry-After: Thu, 01 Jan 1970 00:00:01 GMT", 0},
        {"Retry-After: 99999999999999999999999", 365 * USEC_PER_DAY},
        {"Retry-After: -1", -1},
        {"Retry-After: nan", -1},
        {"Retry-After:", -1},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(http_reply_release) HttpReply reply = {0};
        uint64_t usec = 0;
        strings_split(&reply.headers, cases[i].headers, strlen(cases[i].headers), '\n');
        assert_int_equal(http_retry_after(&reply, USEC_PER_MINUTE, &usec) ? (int64_t) usec : -1, cases[i].usec);
    }
}

TEST(a_line_end_in_a_header_is_refused_before_sending) {
    static const HttpHeader cases[][2] = {{{"A", "b\r\nC: d"}}, {{"A", "b\n"}}, {{"A: b", "c"}}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SCOPED(http_reply_release) HttpReply reply = {0};
        Error err = {0};
        assert_int_equal(http_send(&(HttpRequest){.url = "", .headers = cases[i]}, &reply, &err), -EINVAL);
        assert_non_null(strstr(err.message, "a header"));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loose_calls_are_made_fit_to_send_back),
        cmocka_unit_test(unknown_blocks_are_kept_and_cached_input_is_counted),
        cmocka_unit_test(any_reply_is_usable_or_refused_with_a_reason),
        cmocka_unit_test(a_wait_is_read_in_each_of_its_forms),
        cmocka_unit_test(a_line_end_in_a_header_is_refused_before_sending),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
