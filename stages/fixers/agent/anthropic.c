/* Anthropic's Messages API. */
#include "base/text.h"
#include "stages/fixers/agent/dialect.h"

/* Each request repeats the one before, so the server is asked to cache all of it. */
static json_t *message_cached(const json_t *message) {
    json_t *copy = json_deep_copy(message), *content = json_object_get(copy, "content");

    if (json_is_string(content)) {
        content = json_pack("[{s:s, s:O}]", "type", "text", "text", content);
        json_object_set_new(copy, "content", content);
    }
    json_object_set_new(json_array_get(content, json_array_size(content) - 1), "cache_control",
                        json_pack("{s:s}", "type", "ephemeral"));
    return copy;
}

static void request_fill(json_t *request, const json_t *messages, const json_t *tools) {
    json_t *described = json_array(), *sent = json_copy((json_t *) messages);
    size_t last = json_array_size(sent) - 1;

    FOR_EACH_ITEM (tool, tools)
        json_array_append_new(described, json_pack("{s:s, s:s, s:O}", "name", json_get_label(tool, "name"),
                                                   "description", json_get_label(tool, "description"), "input_schema",
                                                   json_object_get(tool, "parameters")));
    json_array_set_new(sent, last, message_cached(json_array_get(sent, last)));
    json_object_set_new(request, "tools", described);
    json_object_set_new(request, "messages", sent);
}

static void results_add(json_t *messages, const json_t *results) {
    json_t *content = json_array();

    FOR_EACH_ITEM (result, results)
        json_array_append_new(content,
                              json_pack("{s:s, s:s, s:s, s:b}", "type", "tool_result", "tool_use_id",
                                        json_get_label(result, "id"), "content", json_get_label(result, "text"),
                                        "is_error", json_get_bool(result, "failed")));
    json_array_append_new(messages, json_pack("{s:s, s:o}", "role", "user", "content", content));
}

/* Blocks go back as they came, known or not, but for what the API sends and will not take. */
static int block_read(json_t *block, size_t turn, Completion *reply, json_t *kept, Error *err) {
    const char *type = json_get_text(block, "type"), *text = json_get_label(block, "text");

    if (!type)
        return error_set(err, -EBADMSG, "a block has no type");
    if (text_equal(type, "text") && !text[strspn(text, " \t\r\n")])
        return 0;
    json_array_append(kept, block);
    if (!text_equal(type, "tool_use"))
        return 0;
    int r = completion_add_call(reply, turn, block, json_get_text(block, "name"), json_object_get(block, "input"), err);
    if (!json_is_object(json_object_get(block, "input")))
        json_object_set_new(block, "input", json_object());
    return r;
}

static int completion_read(json_t *document, size_t turn, Completion *reply, Error *err) {
    const json_t *content = json_object_get(document, "content"), *usage = json_object_get(document, "usage");
    const char *stop = json_get_text(document, "stop_reason");
    SCOPED(json_release) json_t *kept = json_array();

    reply->tokens = (Tokens){
        .input = completion_count(usage, "input_tokens"),
        .output = completion_count(usage, "output_tokens"),
        .cache_read = completion_count(usage, "cache_read_input_tokens"),
        .cache_write = completion_count(usage, "cache_creation_input_tokens"),
    };
    if (!json_is_array(content))
        return error_set(err, -EBADMSG, "it has no list of content");
    FOR_EACH_ITEM (block, content) {
        int r = block_read(block, turn, reply, kept, err);
        if (r < 0)
            return r;
    }
    completion_add_text(reply, content);
    reply->truncated = text_equal(stop, "max_tokens");
    reply->refused = text_equal(stop, "refusal") || text_equal(stop, "model_context_window_exceeded");
    if (json_array_size(kept) > 0)
        reply->message = json_pack("{s:s, s:O}", "role", "assistant", "content", kept);
    return 0;
}

const ModelDialect dialect_anthropic = {
    .path = "/v1/messages",
    .key_header = "x-api-key",
    .key_prefix = "",
    .version_header = "anthropic-version",
    .version = "2023-06-01",
    .cap_key = "max_tokens",
    .writes_cache = true,
    .request_fill = request_fill,
    .results_add = results_add,
    .completion_read = completion_read,
};
