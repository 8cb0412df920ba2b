#include "web/routes.h"

#include "base/text.h"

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

const char *request_header(const Request *request, const char *name) {
    return request->content.header(request->content.userdata, name);
}

bool request_only_reads(const Request *request) {
    return TEXT_IS_ANY(request->method, "GET", "HEAD");
}

bool method_expect(bool matches, const char *allow, Reply *ret_reply) {
    if (!matches) {
        reply_error(ret_reply, MHD_HTTP_METHOD_NOT_ALLOWED, "this URL takes only %s", allow);
        reply_header(ret_reply, MHD_HTTP_HEADER_ALLOW, allow);
    }
    return matches;
}
