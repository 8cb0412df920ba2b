/* OpenAI's Chat Completions, and the many servers that come close to it. */
#include <sys/param.h>

#include "base/text.h"
#include "stages/fixers/agent/dialect.h"

static void request_fill(json_t *request, const json_t *messages, const json_t *tools) {
    json_t *functions = json_array();

    FOR_EACH_ITEM (tool, tools)
        json_array_append_new(functions, json_pack("{s:s, s:O}", "type", "function", "function", tool));
    json_object_set_new(request, "tools", functions);
    json_object_set(request, "messages", (json_t *) messages);
}

static void results_add(json_t *messages, const json_t *results) {
    FOR_EACH_ITEM (result, results)
        json_array_append_new(messages,
                              json_pack("{s:s, s:s, s:s}", "role", "tool", "tool_call_id", json_get_label(result, "id"),
                                        "content", json_get_label(result, "text")));
}

/* The call goes back to the server, so it is left with what servers insist on: arguments as text that parses. */
static int call_read(json_t *call, size_t turn, Completion *reply, Error *err) {
    json_t *function = json_object_get(call, "function"), *given = json_object_get(function, "arguments");
    const char *text = json_string_value(given);
    SCOPED(json_release) json_t *arguments = NULL;

    if (!text_empty(text))
        (void) json_parse(text, strlen(text), &arguments, IGNORE_ERROR("the model is told so"));
    else
        arguments = text || !given || json_is_null(given) ? json_object() : json_incref(given);
    int r = completion_add_call(reply, turn, call, json_get_text(function, "name"), arguments, err);
    if (r < 0)
        return r;
    if (text_empty(text) || !json_is_object(arguments)) {
        SCOPED(memory_release) char *dumped = json_is_object(arguments) ? json_dumps(arguments, JSON_COMPACT) : NULL;
        json_set_text(function, "arguments", dumped ?: "{}");
    }
    json_set_text(call, "type", "function");
    return 0;
}

static int completion_read(json_t *document, size_t turn, Completion *reply, Error *err) {
    json_t *choice = json_array_get(json_object_get(document, "choices"), 0);
    json_t *message = json_object_get(choice, "message"), *calls = json_object_get(message, "tool_calls");
    const char *finish = json_get_text(choice, "finish_reason");
    const json_t *usage = json_object_get(document, "usage");
    int64_t input = completion_count(usage, "prompt_tokens");
    int64_t cached = MIN(input, completion_count(json_object_get(usage, "prompt_tokens_details"), "cached_tokens"));
    /* Some servers count reasoning in the total alone. */
    int64_t output = MAX(completion_count(usage, "completion_tokens"), completion_count(usage, "total_tokens") - input);

    reply->tokens = (Tokens){.input = input - cached, .output = output, .cache_read = cached};
    if (!json_is_object(message))
        return error_set(err, -EBADMSG, "it has no choice with a message");
    if (calls && !json_is_null(calls) && !json_is_array(calls))
        return error_set(err, -EBADMSG, "its tool calls are not a list");
    FOR_EACH_ITEM (call, calls) {
        int r = call_read(call, turn, reply, err);
        if (r < 0)
            return r;
    }
    completion_add_text(reply, json_object_get(message, "content"));
    reply->truncated = text_equal(finish, "length");
    reply->refused = text_equal(finish, "content_filter") || !text_empty(json_get_text(message, "refusal"));
    if (json_array_size(calls) == 0) {
        json_object_del(message, "tool_calls");
        if (reply->text.size == 0)
            json_set_text(message, "content", "");
    }
    json_set_text(message, "role", "assistant");
    reply->message = json_incref(message);
    return 0;
}

const ModelDialect dialect_openai = {
    .path = "/chat/completions",
    .key_header = "Authorization",
    .key_prefix = "Bearer ",
    .cap_key = "max_completion_tokens",
    .request_fill = request_fill,
    .results_add = results_add,
    .completion_read = completion_read,
};
