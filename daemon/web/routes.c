#include "web/routes.h"

#include <microhttpd.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "config/config.h"

void reply_error(Reply *reply, unsigned status, const char *format, ...) {
    char message[1200];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    *reply = (Reply){.status = status, .body = json_pack("{s:o}", "error", json_text(message))};
}

void reply_release(Reply *reply) {
    json_release(&reply->body);
    free(MOVE(reply->private_cause));
}

static void health_answer(const Site *site, const Route *route, const HookRequest *request, Reply *ret_reply) {
    (void) route;
    (void) request;
    if (site->ready)
        *ret_reply = (Reply){.status = MHD_HTTP_OK, .body = json_pack("{s:s}", "status", "ok")};
    else
        reply_error(ret_reply, MHD_HTTP_SERVICE_UNAVAILABLE, "darnd is starting");
}

/* The secret is read each time, so that it can be replaced while the daemon runs. */
static bool hook_authenticate(const Route *route, const HookRequest *request, Reply *ret_reply) {
    const json_t *hook = json_object_get(json_object_get(route->project, "hooks"), route->source->kind.name);
    SCOPED(secret_release) Buffer secret = {0};
    Error err = {0};

    if (secret_read(json_get_label(hook, "secret_file"), &secret, &err) < 0) {
        reply_error(ret_reply, MHD_HTTP_SERVICE_UNAVAILABLE, "darnd cannot read this hook's secret; its log says why");
        ret_reply->private_cause = xstrdup(err.message);
        return false;
    }
    if (route->source->authenticate(request, &secret, &err) < 0) {
        reply_error(ret_reply, MHD_HTTP_UNAUTHORIZED, "%s", err.message);
        return false;
    }
    return true;
}

static void hook_answer(const Site *site, const Route *route, const HookRequest *request, Reply *ret_reply) {
    SCOPED(hook_event_release) HookEvent event = {0};
    SignalReceipt receipt = {0};
    Error err = {0};

    if (!hook_authenticate(route, request, ret_reply))
        return;
    if (route->source->parse(request, &event, &err) < 0) {
        reply_error(ret_reply, MHD_HTTP_BAD_REQUEST, "%s", err.message);
        return;
    }

    const Signal signal = {
        .kind = event.kind,
        .project = json_get_label(route->project, "name"),
        .source = route->source->kind.name,
        .ref = event.ref,
        .sha = event.sha,
        .log = event.log,
        .event = event.event,
    };
    int r = site->sink.deliver(site->sink.userdata, &signal, &receipt, &err);
    if (r < 0) {
        reply_error(ret_reply, MHD_HTTP_SERVICE_UNAVAILABLE, "the signal was not stored, so send it again: %s",
                    err.code != 0 ? err.message : strerror(-r));
        return;
    }
    ret_reply->status = MHD_HTTP_ACCEPTED;
    ret_reply->body = json_pack("{s:o, s:o, s:o}", "result", json_text(receipt.result), "reason",
                                json_text(receipt.reason ? receipt.reason : ""), "incident",
                                receipt.incident > 0 ? json_integer(receipt.incident) : json_null());
}

/* 'rest' is "PROJECT/SOURCE". */
static bool hook_find(const Site *site, const char *rest, Route *ret_route, Reply *ret_reply) {
    size_t length = strcspn(rest, "/");
    SCOPED(memory_release) char *name = xstrndup(rest, length);
    const char *source_name = rest + length + (rest[length] == '/');
    const json_t *project = json_object_get(json_object_get(site->config, "projects"), name);
    const HookSource *source = hook_source_find(source_name);

    if (!project) {
        reply_error(ret_reply, MHD_HTTP_NOT_FOUND, "there is no project '%.64s'", name);
        return false;
    }
    if (!source || !json_object_get(json_object_get(project, "hooks"), source_name)) {
        reply_error(ret_reply, MHD_HTTP_NOT_FOUND, "the project '%s' has no hook '%.64s'", name, source_name);
        return false;
    }
    *ret_route = (Route){source->body_limit, hook_answer, project, source};
    return true;
}

static bool method_expect(bool matches, const char *allow, Reply *ret_reply) {
    if (!matches) {
        reply_error(ret_reply, MHD_HTTP_METHOD_NOT_ALLOWED, "this URL takes only %s", allow);
        ret_reply->allow = allow;
    }
    return matches;
}

bool route_find(const Site *site, const char *method, const char *path, Route *ret_route, Reply *ret_reply) {
    const char *hook = text_after(path, "/hooks/");

    if (hook)
        return hook_find(site, hook, ret_route, ret_reply) &&
               method_expect(text_equal(method, "POST"), "POST", ret_reply);
    if (text_equal(path, "/healthz")) {
        *ret_route = (Route){.answer = health_answer};
        return method_expect(text_equal(method, "GET") || text_equal(method, "HEAD"), "GET, HEAD", ret_reply);
    }
    reply_error(ret_reply, MHD_HTTP_NOT_FOUND, "unknown route; webhooks go to /hooks/PROJECT/SOURCE");
    return false;
}
