#include "web/routes.h"

#include <microhttpd.h>

#include "base/text.h"
#include "config/config.h"
#include "web/api.h"

struct BatchEntry {
    char *project;
    const char *source;
    HookEvent event;
    Responder responder;
};

void batch_add(Batch *batch, const char *project, const char *source, HookEvent *event, Responder responder) {
    *ARRAY_PUSH(batch->entries, batch->count) = (BatchEntry){xstrdup(project), source, *event, responder};
    *event = (HookEvent){0};
}

static void delivery_answer(const Delivery *delivery, Responder responder) {
    const SignalReceipt *receipt = &delivery->receipt;
    Reply reply = {.status = MHD_HTTP_ACCEPTED};

    if (delivery->failure.code != 0)
        reply_error(&reply, MHD_HTTP_SERVICE_UNAVAILABLE, "the signal was not stored, so send it again: %s",
                    delivery->failure.message);
    else
        reply.body = json_pack("{s:o, s:o, s:o}", "result", json_text(intake_result_name(receipt->result)), "reason",
                               json_text(receipt->reason), "incident",
                               receipt->incident > 0 ? json_integer(receipt->incident) : json_null());
    responder.send(responder.userdata, &reply);
}

void batch_commit(Batch *batch) {
    if (batch->count == 0)
        return;

    SCOPED(memory_release) Delivery *deliveries = xalloc(batch->count * sizeof *deliveries);
    for (size_t i = 0; i < batch->count; i++) {
        const HookEvent *event = &batch->entries[i].event;
        deliveries[i].signal =
            (Signal){event->kind,       batch->entries[i].project, batch->entries[i].source, .ref = event->ref,
                     .sha = event->sha, .log = event->log,         .event = event->event};
    }
    batch->sink.deliver(batch->sink.userdata, deliveries, batch->count);
    for (size_t i = 0; i < batch->count; i++) {
        delivery_answer(&deliveries[i], batch->entries[i].responder);
        free(batch->entries[i].project);
        hook_event_release(&batch->entries[i].event);
    }
    free(batch->entries);
    *batch = (Batch){.sink = batch->sink};
}

static void health_answer(Site *site, const Route *route, const Request *request, Reply *ret_reply) {
    (void) route;
    (void) request;
    if (site->api->engine->db &&
        db_health(site->api->engine->db, IGNORE_ERROR("it was logged, and is not for strangers")) < 0)
        reply_error(ret_reply, MHD_HTTP_SERVICE_UNAVAILABLE, "the database is damaged; `darn doctor` says more");
    else if (site->ready)
        *ret_reply = (Reply){.status = MHD_HTTP_OK, .body = json_pack("{s:s}", "status", "ok")};
    else
        reply_error(ret_reply, MHD_HTTP_SERVICE_UNAVAILABLE, "darnd is starting");
}

/* The secret is read each time, so that it can be replaced while the daemon runs. */
static void hook_answer(Site *site, const Route *route, const Request *request, Reply *ret_reply) {
    const json_t *hook = json_object_get(json_object_get(route->project, "hooks"), route->source->kind.name);
    SCOPED(secret_release) Buffer secret = {0};
    SCOPED(hook_event_release) HookEvent event = {0};
    Error err = {0};

    if (secret_read(json_get_label(hook, "secret_file"), &secret, &err) < 0) {
        reply_error(ret_reply, MHD_HTTP_SERVICE_UNAVAILABLE, "darnd cannot read this hook's secret; its log says why");
        ret_reply->private_cause = xstrdup(err.message);
    } else if (route->source->authenticate(&request->content, &secret, &err) < 0)
        reply_error(ret_reply, MHD_HTTP_UNAUTHORIZED, "%s", err.message);
    else if (route->source->parse(&request->content, &event, &err) < 0)
        reply_error(ret_reply, MHD_HTTP_BAD_REQUEST, "%s", err.message);
    else
        batch_add(&site->batch, json_get_label(route->project, "name"), route->source->kind.name, &event,
                  request->responder);
}

/* 'rest' is "PROJECT/SOURCE". */
static bool hook_find(const Site *site, const char *rest, Route *ret_route, Reply *ret_reply) {
    size_t length = strcspn(rest, "/");
    SCOPED(memory_release) char *name = xstrndup(rest, length);
    const char *source_name = rest + length + (rest[length] == '/');
    json_t *project = json_object_get(json_object_get(site->config, "projects"), name);
    const HookSource *source = hook_source_find(source_name);

    if (!project) {
        reply_error(ret_reply, MHD_HTTP_NOT_FOUND, "there is no project '%.64s'", name);
        return false;
    }
    if (!source || !json_object_get(json_object_get(project, "hooks"), source_name)) {
        reply_error(ret_reply, MHD_HTTP_NOT_FOUND, "the project '%s' has no hook '%.64s'", name, source_name);
        return false;
    }
    *ret_route = (Route){source->body_limit, hook_answer, json_incref(project), source, NULL};
    return true;
}

bool route_find(const Site *site, const char *method, const char *path, Route *ret_route, Reply *ret_reply) {
    const char *hook = text_after(path, "/hooks/");
    bool only_reads = TEXT_IS_ANY(method, "GET", "HEAD");

    if (hook)
        return hook_find(site, hook, ret_route, ret_reply) &&
               method_expect(text_equal(method, "POST"), "POST", ret_reply);
    if (text_equal(path, "/healthz")) {
        *ret_route = (Route){.answer = health_answer};
        return method_expect(only_reads, "GET, HEAD", ret_reply);
    }
    if (api_route_find(path, ret_route) || worker_route_find(path, ret_route))
        return true;
    if (only_reads && page_route_find(path, ret_route))
        return true;
    reply_error(ret_reply, MHD_HTTP_NOT_FOUND, "unknown route; webhooks go to /hooks/PROJECT/SOURCE");
    return false;
}

void route_clear(Route *route) {
    json_decref(route->project);
    *route = (Route){0};
}
