#include "hooks/form.h"

#include <openssl/crypto.h>
#include <strings.h>

#include "base/utf8.h"

#define FORM_TYPE "application/x-www-form-urlencoded"
#define FIELD_LIMIT 64

static int value_decode(const char *at, const char *end, Buffer *ret_value, Error *err) {
    size_t capacity = (size_t) (end - at) + 1;
    SCOPED(memory_release) char *value = xalloc(capacity);
    char *out = value;

    for (; at < end; at++) {
        if (*at != '%') {
            *out++ = (char) (*at == '+' ? ' ' : *at);
            continue;
        }
        int high = end - at > 2 ? OPENSSL_hexchar2int((unsigned char) at[1]) : -1;
        int low = high >= 0 ? OPENSSL_hexchar2int((unsigned char) at[2]) : -1;
        if (low < 0)
            return error_set(err, -EBADMSG, "the form has a '%%' without two hex digits");
        *out++ = (char) (high << 4 | low);
        at += 2;
    }
    size_t size = (size_t) (out - value);
    *ret_value = (Buffer){MOVE(value), size, capacity};
    return 0;
}

int form_field(const Buffer *body, const char *name, Buffer *ret_value, Error *err) {
    const char *at = buffer_text(body), *end = at + body->size, *value = NULL, *value_end = NULL;
    size_t length = strlen(name);

    for (int count = 1; at < end; count++) {
        const char *stop = memchr(at, '&', (size_t) (end - at)) ?: end;
        if (count > FIELD_LIMIT)
            return error_set(err, -EBADMSG, "the form has more than %d fields", FIELD_LIMIT);
        if (strncmp(at, name, length) == 0 && at[length] == '=') {
            if (value)
                return error_set(err, -EBADMSG, "the form has the field '%s' twice", name);
            value = at + length + 1;
            value_end = stop;
        }
        at = stop + 1;
    }
    return value ? value_decode(value, value_end, ret_value, err)
                 : error_set(err, -EBADMSG, "the form has no field '%s'", name);
}

int form_payload(const HookRequest *request, Buffer *storage, const Buffer **ret_text, Error *err) {
    const char *type = request->header(request->userdata, "Content-Type"), *body = buffer_text(request->body);

    /* curl calls every body a form unless it is told otherwise. */
    if (!type || strncasecmp(type, FORM_TYPE, strlen(FORM_TYPE)) != 0 ||
        body[strspn(body, " \t\r\n" UTF8_BOM)] == '{') {
        *ret_text = request->body;
        return 0;
    }
    *ret_text = storage;
    return form_field(request->body, "payload", storage, err);
}
