#include "stages/fixers/agent/dialect.h"

#include "base/text.h"

enum { CALL_LIMIT = 64 };

int completion_parse(const ModelDialect *dialect, const char *data, size_t size, size_t turn, Completion *ret_reply,
                     Error *err) {
    SCOPED(json_release) json_t *document = NULL;

    ret_reply->calls = json_array();
    int r = json_parse(data, size, &document, err);
    if (r >= 0)
        r = dialect->completion_read(document, turn, ret_reply, err);
    if (r >= 0)
        return 0;
    const char *complaint = json_get_text(json_object_get(document, "error"), "message");
    if (complaint)
        (void) error_set(err, r, "it holds an error: %.300s", complaint);
    SCOPED(memory_release) char *cause = text_printable(err->message, strlen(err->message), false);
    return error_set(err, -EBADMSG, "the model's reply is malformed: %s", cause);
}

void completion_release(Completion *reply) {
    json_release(&reply->message);
    json_release(&reply->calls);
    buffer_release(&reply->text);
    *reply = (Completion){0};
}

int completion_add_call(Completion *reply, size_t turn, json_t *call, const char *name, json_t *arguments, Error *err) {
    size_t number = json_array_size(reply->calls);

    if (number >= CALL_LIMIT)
        return error_set(err, -EBADMSG, "it has more than %d tool calls", CALL_LIMIT);
    if (text_empty(name))
        return error_set(err, -EBADMSG, "a tool call has no name");
    while (!*json_get_label(call, "id") || json_find(reply->calls, "id", json_get_label(call, "id")))
        json_object_set_new(call, "id", json_sprintf("darn_%zu_%zu", turn, number++));
    json_array_append_new(reply->calls, json_pack("{s:s, s:s, s:O*}", "id", json_get_label(call, "id"), "name", name,
                                                  "arguments", json_is_object(arguments) ? arguments : NULL));
    return 0;
}

void completion_add_text(Completion *reply, const json_t *content) {
    buffer_puts(&reply->text, json_string_value(content) ?: "");
    FOR_EACH_ITEM (block, content)
        if (text_equal(json_get_text(block, "type"), "text"))
            buffer_puts(&reply->text, json_get_label(block, "text"));
}

int64_t completion_count(const json_t *usage, const char *key) {
    int64_t count = json_get_int(usage, key);
    return count > 0 ? count : 0;
}

static bool speaks_of_credit(const char *body) {
    static const char *const phrases[] = {"insufficient_quota", "billing_error", "billing_hard_limit", "credit balance",
                                          "usage limits",       "spend limit",   "spending limit"};

    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strcasestr(body, phrases[i]))
            return true;
    return false;
}

static RefusalKind refusal_kind(const HttpReply *reply) {
    const char *advice = http_header(reply, "x-should-retry");
    int status = reply->status;

    if (status == 402 || (status / 100 == 4 && speaks_of_credit(buffer_text(&reply->body))))
        return REFUSAL_CREDIT;
    if (text_equal(advice, "true"))
        return REFUSAL_TRANSIENT;
    if (status == 401 || status == 403)
        return REFUSAL_KEY;
    if (status == 404)
        return REFUSAL_UNKNOWN;
    bool transient = status == 408 || status == 409 || status == 429 || status >= 500;
    return transient && !text_equal(advice, "false") ? REFUSAL_TRANSIENT : REFUSAL_FINAL;
}

Refusal refusal_read(const HttpReply *reply) {
    Refusal refusal = {.kind = refusal_kind(reply)};
    SCOPED(json_release) json_t *body = NULL;

    (void) json_parse(reply->body.data, reply->body.size, &body, IGNORE_ERROR("it may be plain text"));
    const char *said = json_get_text(json_object_get(body, "error"), "message")
                           ?: json_get_text(body, "error") ?: json_get_text(body, "message") ?: buffer_text(&reply->body);
    if (reply->status / 100 == 3)
        said = "a redirect, which darn does not follow";
    SCOPED(memory_release) char *shown = text_printable(said, strnlen(said, 240), false);
    snprintf(refusal.text, sizeof refusal.text, "HTTP %d%s%s", reply->status, *shown ? ": " : "", shown);
    return refusal;
}
