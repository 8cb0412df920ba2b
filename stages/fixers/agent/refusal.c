#include "stages/fixers/agent/refusal.h"

#include <stdio.h>

#include "base/json.h"
#include "base/text.h"

static bool speaks_of_credit(const char *body) {
    static const char *const phrases[] = {"insufficient_quota", "billing_error", "billing_hard_limit", "credit balance",
                                          "usage limits",       "spend limit",   "spending limit"};

    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (strcasestr(body, phrases[i]))
            return true;
    return false;
}

static RefusalKind kind_of(const HttpReply *reply) {
    const char *advice = http_header(reply, "x-should-retry");
    int status = reply->status;

    if (status == 402 || (status / 100 == 4 && speaks_of_credit(buffer_text(&reply->body))))
        return REFUSAL_CREDIT;
    if (text_equal(advice, "true"))
        return REFUSAL_PASSING;
    if (status == 401 || status == 403)
        return REFUSAL_KEY;
    if (status == 404)
        return REFUSAL_UNKNOWN;
    bool passing = status == 408 || status == 409 || status == 429 || status >= 500;
    return passing && !text_equal(advice, "false") ? REFUSAL_PASSING : REFUSAL_FINAL;
}

Refusal refusal_read(const HttpReply *reply) {
    Refusal refusal = {.kind = kind_of(reply)};
    SCOPED(json_release) json_t *body = NULL;

    (void) json_parse(reply->body.data, reply->body.size, &body, &(Error){0});
    const char *said = json_get_text(json_object_get(body, "error"), "message")
                           ?: json_get_text(body, "error") ?: json_get_text(body, "message") ?: buffer_text(&reply->body);
    if (reply->status / 100 == 3)
        said = "a redirect, which darn does not follow";
    SCOPED(memory_release) char *shown = text_printable(said, strnlen(said, 240), false);
    snprintf(refusal.text, sizeof refusal.text, "HTTP %d%s%s", reply->status, *shown ? ": " : "", shown);
    return refusal;
}
