/* The URLs of the API, each with the call (web/calls/calls.h) that it makes. config/openapi.json describes the same. */
#include "web/api.h"

#include <strings.h>

#include "base/embed.h"
#include "base/quantity.h"
#include "base/text.h"

#define BODY_LIMIT (64 * KIB)
#define MOST_DIGITS 18

EMBED_TEXT(openapi_json, "config/openapi.json");

typedef struct ApiEndpoint {
    const char *method;
    const char *path; /* "{id}" matches a number, and any other "{name}" one segment. */
    const char *call;
    /* What the query, or the body of a POST, may hold. A name ends with '#' for a number, or '!' if it is required. */
    const char *fields[5];
    Wait wait;
} ApiEndpoint;

static const ApiEndpoint endpoints[] = {
    {"GET", "/api/v1/session", .call = "session"},
    {"POST", "/api/v1/session", "log-in", .fields = {"token!"}},
    {"DELETE", "/api/v1/session", .call = "log-out"},
    {"GET", "/api/v1/openapi.json", .call = "openapi"},
    {"GET", "/api/v1/projects", .call = "projects"},
    {"GET", "/api/v1/queue", .call = "queue"},
    {"GET", "/api/v1/alerts", .call = "alerts"},
    {"GET", "/api/v1/incidents", "incidents", .fields = {"project", "state", "before#", "limit#"}},
    {"GET", "/api/v1/incidents/{id}", .call = "show"},
    {"GET", "/api/v1/incidents/{id}/diff", "diff", .fields = {"candidate"}},
    {"GET", "/api/v1/incidents/{id}/checks", .call = "checks"},
    {"GET", "/api/v1/incidents/{id}/logs", "logs", {"offset#", "transcript", "wait#"}, WAIT_NEWS},
    {"POST", "/api/v1/incidents/{id}/approve", "approve", .fields = {"stage!", "patch!", "candidate"}},
    {"POST", "/api/v1/incidents/{id}/reject", "reject", {"reason", "patch", "state"}, WAIT_ENGINE},
    {"POST", "/api/v1/incidents/{id}/rollback", "rollback", {"patch", "state"}, WAIT_ENGINE},
    {"POST", "/api/v1/incidents/{id}/retry", "retry", .fields = {"patch", "state"}},
    {"POST", "/api/v1/trigger", "trigger", {"project!", "ref"}, WAIT_ENGINE},
    {"POST", "/api/v1/pause", "pause", .fields = {"project"}},
    {"POST", "/api/v1/resume", "resume", .fields = {"project"}},
    {"GET", "/api/v1/targets", .call = "targets"},
    {"GET", "/api/v1/profiles", .call = "profiles"},
    {"GET", "/api/v1/sandboxes", "sandboxes", .wait = WAIT_JOB},
    {"POST", "/api/v1/sandboxes", "sandbox-create", {"name!", "project!", "ttl"}, WAIT_JOB},
    {"POST", "/api/v1/sandboxes/{sandbox}/fork", "sandbox-fork", {"name!"}, WAIT_JOB},
    {"DELETE", "/api/v1/sandboxes/{sandbox}", "sandbox-remove", .wait = WAIT_JOB},
    {"GET", "/api/v1/report", "report", .fields = {"since", "until", "project"}},
    {"GET", "/api/v1/audit", "audit", .fields = {"project", "incident#", "before#", "limit#"}},
    {"GET", "/api/v1/events", "events", {"after", "wait#"}, WAIT_NEWS},
    {"GET", "/metrics", .call = "metrics"},
};

/* NULL unless it is a number. */
static json_t *number_read(const char *text, size_t size) {
    return size > 0 && size <= MOST_DIGITS && strspn(text, "0123456789") >= size ? json_integer(strtoll(text, NULL, 10))
                                                                                 : NULL;
}

/* Sets the path's variables in 'out'. */
static bool path_match(const char *pattern, const char *path, json_t *out) {
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        size_t name_size = strcspn(++pattern, "}"), size = strcspn(path, "/");
        json_t *value = text_after(pattern, "id}") ? number_read(path, size) : size ? json_textn(path, size) : NULL;
        if (json_object_setn_new(out, pattern, name_size, value) < 0)
            return false;
        pattern += name_size + 1;
        path += size;
    }
    return !*path;
}

/* NULL after filling in the refusal. */
static const ApiEndpoint *endpoint_find(const Request *request, Reply *ret_reply) {
    SCOPED(json_release) json_t *unused = json_object();
    SCOPED(buffer_release) Buffer allowed = {0};

    for (size_t i = 0; i < COUNT_OF(endpoints); i++) {
        if (!path_match(endpoints[i].path, request->path, unused))
            continue;
        if (text_equal(endpoints[i].method, request_only_reads(request) ? "GET" : request->method))
            return &endpoints[i];
        buffer_printf(&allowed, "%s%s", allowed.size > 0 ? ", " : "", endpoints[i].method);
    }
    if (allowed.size == 0)
        reply_error(ret_reply, MHD_HTTP_NOT_FOUND, "unknown route; /api/v1/openapi.json lists them");
    else
        (void) method_expect(false, allowed.data, ret_reply);
    return NULL;
}

/* An empty value is as good as none, as forms send it. */
static enum MHD_Result on_argument(void *given, enum MHD_ValueKind kind, const char *key, const char *value) {
    SCOPED(memory_release) char *name = text_to_utf8(key, strlen(key));

    (void) kind;
    if (!text_empty(value))
        json_set_text(given, name, value);
    return MHD_YES;
}

/* No form can send this media type, so no page elsewhere can log a browser in. */
static bool body_is_json(const Request *request) {
    const char *type = request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE) ?: "";
    size_t size = strcspn(type, "; ");

    return size == strlen("application/json") && strncasecmp(type, "application/json", size) == 0;
}

static int given_read(const Request *request, json_t **ret_given, Error *err) {
    const Buffer *body = request->content.body;
    SCOPED(json_release) json_t *query = json_object();

    (void) MHD_get_connection_values(request->http, MHD_GET_ARGUMENT_KIND, on_argument, query);
    /* Or `POST /pause?project=x` would pause every project. */
    if (!request_only_reads(request) && json_object_size(query) > 0)
        return error_set(err, -EINVAL, "%s takes no query: its fields go in a JSON body", request->method);
    if (request_only_reads(request) || body->size == 0) {
        *ret_given = MOVE(query);
        return 0;
    }
    if (!body_is_json(request))
        return error_set(err, -EMEDIUMTYPE, "the body must be sent as application/json");
    if (json_parse(body->data, body->size, ret_given, err) < 0)
        return error_add(err, -EINVAL, "cannot read the body");
    return json_is_object(*ret_given) ? 0 : error_set(err, -EINVAL, "the body must be a JSON object");
}

/* Moves the field from 'given' to 'out'. Numbers come only in queries, so as text. */
static int field_take(const char *field, json_t *given, json_t *out, Error *err) {
    SCOPED(memory_release) char *name = xstrndup(field, strcspn(field, "#!"));
    json_t *value = json_object_get(given, name);
    const char *text = json_string_value(value);

    if (value && !text && !json_is_null(value))
        return error_set(err, -EINVAL, "'%s' must be a string", name);
    if (text_empty(text) && strchr(field, '!'))
        return error_set(err, -EINVAL, "'%s' is required", name);
    if (text &&
        json_object_set_new(out, name, strchr(field, '#') ? number_read(text, strlen(text)) : json_incref(value)) < 0)
        return error_set(err, -EINVAL, "'%s' must be a whole number, not '%.40s'", name, text);
    json_object_del(given, name);
    return 0;
}

/* The call's request, which the caller owns; or NULL after filling in the refusal. */
static json_t *endpoint_read(const ApiEndpoint *endpoint, const Request *request, Reply *ret_reply) {
    SCOPED(json_release) json_t *given = NULL, *fields = json_pack("{s:s}", "call", endpoint->call);
    Error err = {0};

    (void) path_match(endpoint->path, request->path, fields);
    int r = given_read(request, &given, &err);
    for (const char *const *field = endpoint->fields; r >= 0 && *field; field++)
        r = field_take(*field, given, fields, &err);
    if (r >= 0 && json_object_size(given) > 0)
        r = error_set(&err, -EINVAL, "this URL takes no '%.64s'", json_object_iter_key(json_object_iter(given)));
    if (r >= 0)
        return MOVE(fields);
    reply_error(ret_reply, r == -EMEDIUMTYPE ? MHD_HTTP_UNSUPPORTED_MEDIA_TYPE : MHD_HTTP_BAD_REQUEST, "%s",
                err.message);
    return NULL;
}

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
