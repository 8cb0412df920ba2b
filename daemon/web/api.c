#include "web/api.h"

#include "base/quantity.h"
#include "base/text.h"

#define BODY_LIMIT (64 * KIB)

__asm__(".pushsection .rodata\n"
        "openapi_json: .incbin \"config/openapi.json\"\n"
        ".byte 0\n"
        ".popsection");
extern const char openapi_json[] __attribute__((visibility("hidden")));

static void api_answer(Site *site, const Route *route, const Request *request, Reply *ret_reply) {
    const ApiEndpoint *endpoint = endpoint_find(request, ret_reply);
    SCOPED(visitor_release) Visitor visitor = {0};
    Api *api = site->api;

    (void) route;
    if (!endpoint)
        return;
    bool logs_in = text_equal(endpoint->call, "log-in");
    if (!logs_in && !auth_identify(api->engine, &api->throttle, request, &visitor, ret_reply))
        return;
    SCOPED(json_release) json_t *fields = endpoint_read(endpoint, request, ret_reply);
    if (!fields)
        return;

    if (logs_in)
        auth_log_in(api->engine, &api->throttle, request, json_get_label(fields, "token"), ret_reply);
    else if (text_equal(endpoint->call, "log-out"))
        auth_log_out(api->engine, &visitor, ret_reply);
    else if (text_equal(endpoint->call, "session"))
        auth_describe(&visitor, ret_reply);
    else if (text_equal(endpoint->call, "openapi")) {
        *ret_reply = (Reply){.status = MHD_HTTP_OK, .type = "application/json"};
        buffer_puts(&ret_reply->content, openapi_json);
    } else
        exchange_start(api->exchanges, endpoint->wait, &visitor, fields, request->responder, ret_reply);
}

bool api_route_find(const char *path, Route *ret_route) {
    if (!text_after(path, "/api/") && !text_equal(path, "/metrics"))
        return false;
    *ret_route = (Route){.body_limit = BODY_LIMIT, .answer = api_answer};
    return true;
}
