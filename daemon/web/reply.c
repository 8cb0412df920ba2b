#include "web/reply.h"

void reply_error(Reply *reply, unsigned status, const char *format, ...) {
    char message[1200];

    FORMAT_ARGUMENTS_INTO(message, format);
    json_release(&reply->body);
    reply->status = status;
    reply->type = NULL;
    reply->body = json_pack("{s:o}", "error", json_text(message));
}

void reply_header(Reply *reply, const char *name, const char *value) {
    strings_add(&reply->headers, name);
    strings_add(&reply->headers, value);
}

void reply_release(Reply *reply) {
    json_release(&reply->body);
    buffer_release(&reply->content);
    strings_release(&reply->headers);
    free(reply->private_cause);
    *reply = (Reply){0};
}
