/* The webhook that any CI can send: {"ref", "sha", "status": "failure" | "success", "log"}. */
#include <ctype.h>

#include "base/quantity.h"
#include "base/redact.h"
#include "base/ref.h"
#include "base/text.h"
#include "base/utf8.h"
#include "hooks/signature.h"

#define SHA_LENGTH 40

static int generic_authenticate(const HookRequest *request, const Buffer *secret, Error *err) {
    return signature_check_hex(request, "X-Darn-Signature", "sha256=", request->body, secret, err);
}

/* Logs hold NUL characters, and fields that darn does not read may hold numbers of any size. */
static int body_parse(const Buffer *body, json_t **ret_object, Error *err) {
    size_t skip = utf8_bom_size(buffer_text(body));
    json_error_t problem;

    *ret_object = json_loadb(buffer_text(body) + skip, body->size - skip,
                             JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
    if (!*ret_object)
        return error_set(err, -EBADMSG, "the body is not valid JSON: %s (line %d, column %d)", problem.text,
                         problem.line, problem.column);
    return json_is_object(*ret_object) ? 0 : error_set(err, -EBADMSG, "the body must be a JSON object");
}

static int field_read(const json_t *object, const char *key, const char **ret_text, Error *err) {
    const json_t *value = json_object_get(object, key);

    if (!value)
        return error_set(err, -EBADMSG, "'%s' is missing", key);
    *ret_text = json_string_value(value);
    if (!*ret_text || strlen(*ret_text) != json_string_length(value))
        return error_set(err, -EBADMSG, "'%s' must be a string, without NUL characters", key);
    return 0;
}

/* Keeps the end, which is where CI says what went wrong. It is masked first, since the cut may split a secret. */
static int log_parse(const json_t *value, char **ret_log, Error *err) {
    if (!value || json_is_null(value))
        return 0;
    if (!json_is_string(value))
        return error_set(err, -EBADMSG, "'log' must be a string");

    SCOPED(memory_release) char *sent = text_to_utf8(json_string_value(value), json_string_length(value));
    SCOPED(memory_release) char *whole = redact(sent, NULL);
    size_t size = strlen(whole), start = size > SIGNAL_LOG_LIMIT ? size - SIGNAL_LOG_LIMIT : 0;
    *ret_log = xstrdup(utf8_align(whole + start));
    return 0;
}

static int generic_parse(const HookRequest *request, HookEvent *ret_event, Error *err) {
    SCOPED(json_release) json_t *body = NULL;
    const char *ref = NULL, *sha = NULL, *status = NULL;

    int r = body_parse(request->body, &body, err);
    if (r >= 0)
        r = field_read(body, "ref", &ref, err);
    if (r >= 0)
        r = field_read(body, "sha", &sha, err);
    if (r >= 0)
        r = field_read(body, "status", &status, err);
    if (r < 0)
        return r;

    if (ref_parse(ref, &ret_event->ref, err) < 0)
        return error_add(err, -EBADMSG, "'ref'");
    if (strlen(sha) != SHA_LENGTH || sha[strspn(sha, "0123456789abcdefABCDEF")])
        return error_set(err, -EBADMSG, "'sha' must be a whole commit id of 40 hex digits, not '%.70s'", sha);
    if (!TEXT_IS_ANY(status, "failure", "success"))
        return error_set(err, -EBADMSG, "'status' must be \"failure\" or \"success\", not '%.40s'", status);
    ret_event->kind = text_equal(status, "failure") ? SIGNAL_FAILURE : SIGNAL_SUCCESS;
    ret_event->sha = xstrdup(sha);
    for (char *digit = ret_event->sha; *digit; digit++)
        *digit = (char) tolower((unsigned char) *digit);
    return log_parse(json_object_get(body, "log"), &ret_event->log, err);
}

const HookSource hook_generic = {
    .kind = {"generic", hook_options},
    .body_limit = MIB,
    .authenticate = generic_authenticate,
    .parse = generic_parse,
};
