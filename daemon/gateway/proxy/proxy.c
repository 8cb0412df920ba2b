#include "gateway/proxy/proxy.h"

#include <strings.h>
#include <sys/param.h>

#include "base/fs.h"
#include "base/quantity.h"
#include "base/text.h"
#include "gateway/gateway.h"
#include "gateway/mirrors.h"

#define IDLE_USEC (10 * USEC_PER_MINUTE)
#define AUTHORITIES_LIMIT (4 * MIB)
#define DENIAL_LIMIT 32
#define HEAD_USEC (30 * USEC_PER_SEC)

int proxy_load(const json_t *spec, Proxy *proxy, Error *err) {
    const json_t *routes = json_object_get(spec, "routes");

    proxy->remedy = xstrdup(json_get_text(spec, "remedy") ?: "--allow");
    proxy->idle_usec = MIN((uint64_t) json_get_int(spec, "idle_usec") ?: IDLE_USEC, IDLE_USEC);
    if (json_array_size(routes) > ROUTE_LIMIT)
        return error_set(err, -EINVAL, "a gateway has at most %d routes", ROUTE_LIMIT);
    FOR_EACH_ITEM (route, routes) {
        int r = route_load(route, ARRAY_PUSH(proxy->routes, proxy->route_count), err);
        if (r < 0)
            return r;
    }
    const json_t *registries = json_object_get(spec, "registries");
    FOR_EACH_ITEM (path, json_object_get(registries, "trusted")) {
        int r = file_read(AT_FDCWD, json_string_value(path), AUTHORITIES_LIMIT, &proxy->transfers.trusted, err);
        if (r < 0)
            return r;
        buffer_puts(&proxy->transfers.trusted, "\n");
    }
    proxy->upstream = json_deep_copy(json_object_get(spec, "upstream"));
    int r = registries_load(registries, &proxy->registries, err);
    return r < 0 ? r : allow_parse(json_object_get(spec, "allow"), &proxy->allow, err);
}

void proxy_release(Proxy *proxy) {
    for (size_t i = 0; i < proxy->route_count; i++)
        route_release(&proxy->routes[i]);
    free(proxy->routes);
    registries_release(&proxy->registries);
    transfers_release(&proxy->transfers);
    json_decref(proxy->upstream);
    free(proxy->remedy);
    allow_release(&proxy->allow);
    json_decref(proxy->denials);
}

json_t *proxy_report(Proxy *proxy) {
    json_t *report = json_object();

    json_set_int(report, "sent", (int64_t) atomic_exchange(&proxy->traffic.sent, 0));
    json_set_int(report, "received", (int64_t) atomic_exchange(&proxy->traffic.received, 0));
    HOLD(&proxy->lock);
    json_set_int(report, "denied", MOVE(proxy->denied));
    json_object_set_new(report, "denials", MOVE(proxy->denials) ?: json_array());
    return report;
}

json_t *proxy_meter(const Proxy *proxy) {
    for (size_t i = 0; i < proxy->route_count; i++)
        if (proxy->routes[i].meter)
            return meter_report(proxy->routes[i].meter);
    return json_object();
}

/* The message is the status line's reason too, which is all that most clients show of a refused tunnel. */
static void refuse(const Stream *client, int status, const char *message) {
    SCOPED(memory_release)
    char *reply = xformat("HTTP/1.1 %d darn: %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
                          "Connection: close\r\n\r\ndarn: %s\n",
                          status, message, strlen("darn: \n") + strlen(message), message);
    (void) stream_write(client, reply, strlen(reply));
}

static void denial_count(Proxy *proxy, const Endpoint *target, const char *message) {
    HOLD(&proxy->lock);
    proxy->denied++;
    proxy->denials = proxy->denials ?: json_array();
    FOR_EACH_ITEM (known, proxy->denials)
        if (text_equal(json_get_text(known, "message"), message)) {
            json_set_int(known, "count", json_get_int(known, "count") + 1);
            return;
        }
    if (json_array_size(proxy->denials) < DENIAL_LIMIT)
        json_array_append_new(proxy->denials, json_pack("{s:s, s:i, s:i, s:o}", "host", target->host, "port",
                                                        target->port, "count", 1, "message", json_text(message)));
}

/* Counts first, so that the report after a command holds all that the command did. */
static void deny(Proxy *proxy, const Stream *client, const Endpoint *target, const char *message) {
    denial_count(proxy, target, message);
    refuse(client, 403, message);
}

static void fail(const Stream *client, const char *destination, const Error *err) {
    SCOPED(memory_release) char *message = xformat("cannot reach %s: %s", destination, err->message);
    refuse(client, err->code == -EBADMSG ? 400 : err->code == -ETIMEDOUT ? 504 : 502, message);
}

static Forwarding forwarding_to(Proxy *proxy, const Endpoint *target, bool secure, const CredentialRoute *route) {
    Destination destination = {*target, &proxy->allow, upstream_choose(proxy->upstream, target, secure), *target};
    return (Forwarding){destination, route, &proxy->traffic, .transfers = &proxy->transfers};
}

static void failure_answer(Proxy *proxy, const Stream *client, const Destination *destination, const Error *err) {
    SCOPED(memory_release) char *target = endpoint_text(&destination->target);

    if (err->code != -EPERM) {
        fail(client, target, err);
        return;
    }
    SCOPED(memory_release)
    char *entry = allow_preset_for(&destination->missing) ?: endpoint_text(&destination->missing);
    SCOPED(memory_release)
    char *message =
        xformat("the gateway denied %s, as %s; to allow it, use %s %s", target, err->message, proxy->remedy, entry);
    deny(proxy, client, &destination->target, message);
}

static void index_answer(Proxy *proxy, const Stream *client, ProxyRequest *request, const IndexFormat *format,
                         Buffer *document) {
    const char *accepts = "";

    FOR_EACH_STRING (header, &request->headers)
        accepts = HEADER_IS(header, "Accept:") ? header : accepts;
    const char *type = index_rewind(format, proxy->registries.as_of, accepts, document);
    if (!type) {
        SCOPED(memory_release)
        char *message = xformat("the gateway denied %s, as its index gives no dates for --as-of", request->target.host);
        deny(proxy, client, &request->target, message);
        return;
    }
    SCOPED(memory_release)
    char *head = xformat("HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s\r\n",
                         document->size > 0 ? "200 OK" : "404 Not Found", type, document->size,
                         request->may_persist ? "" : "Connection: close\r\n");
    request->persists = stream_write(client, head, strlen(head)) >= 0 &&
                        stream_write(client, document->data, document->size) >= 0 && request->may_persist;
}

static void serve_request(Proxy *proxy, Stream *client, ProxyRequest *request) {
    Treatment treatment = registries_treat(&proxy->registries, request, client->tls);
    Forwarding how = forwarding_to(proxy, &request->target, client->tls, treatment.route);
    Error err = {0};

    how.secure = client->tls;
    how.wanted_type = treatment.format ? index_format_type(treatment.format) : NULL;
    if (treatment.reachable)
        how.destination.allow = NULL;
    /* A connection that is kept open is not dialled again. */
    int r = how.secure && how.destination.allow ? dial(&how.destination, NULL, &err) : 0;
    if (r >= 0)
        r = forward_host(client, request, &how, &err);
    if (r < 0)
        failure_answer(proxy, client, &how.destination, &err);
    else if (r > 0)
        index_answer(proxy, client, request, treatment.format, &how.document);
    buffer_release(&how.document);
}

static bool request_take(const Proxy *proxy, Stream *client, ProxyRequest *request) {
    Error err = {0};

    int r = request_read(client, MIN(HEAD_USEC, proxy->idle_usec), request, &err);
    if (r < 0)
        refuse(client, r == -EMSGSIZE ? 431 : r == -ETIMEDOUT ? 408 : 400, err.message);
    return r >= 0;
}

/* The request goes to the tunnel's target, whichever host it names. Node asks for tunnels for plain HTTP too. */
static void serve_inside(Proxy *proxy, Stream *outer, const Endpoint *target,
                         gnutls_certificate_credentials_t identity) {
    SCOPED(stream_secure_end) Stream secure = {0};
    Stream *client = identity ? &secure : outer;

    if (identity && stream_secure(outer, identity, &secure) < 0)
        return;
    /* A new connection costs a package manager tens of milliseconds, and it makes thousands of requests. */
    for (bool more = true; more;) {
        SCOPED(request_release) ProxyRequest request = {0};
        if (!request_take(proxy, client, &request))
            return;
        request.target = *target;
        request.may_persist = identity && !request.has_body && !request.old_version && !request.wants_close;
        if (request.kind == REQUEST_ROUTE)
            serve_request(proxy, client, &request);
        else
            refuse(client, 400, "a registry takes only a path");
        more = request.persists &&
               (client->pending.size + outer->pending.size > 0 || fd_wait(outer->fd, POLLIN, proxy->idle_usec) == 0);
    }
}

static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";

/* Says whether a name can be reached on a web port, without resolving it. A name that no network has is no denial. */
static void serve_name(Proxy *proxy, Stream *client, ProxyRequest *request) {
    static const uint16_t ports[] = SANDBOX_WEB_PORTS;
    Error err = {0};

    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        request->target.port = ports[i];
        if (allow_covers(&proxy->allow, &request->target) ||
            registries_treat(&proxy->registries, request, false).reachable) {
            (void) stream_write(client, established, strlen(established));
            return;
        }
    }
    Destination destination = forwarding_to(proxy, &request->target, true, NULL).destination;
    if (!strchr(request->target.host, '.') || text_ends_with(request->target.host, ".invalid"))
        refuse(client, 404, "there is no such name");
    else if (dial(&destination, NULL, &err) < 0)
        failure_answer(proxy, client, &destination, &err);
}

static void serve_tunnel(Proxy *proxy, Stream *client, const ProxyRequest *request) {
    bool carried = text_equal(request->method, SANDBOX_METHOD_CARRY);
    Treatment treatment = registries_treat(&proxy->registries, request, false);
    Destination destination = forwarding_to(proxy, &request->target, true, NULL).destination;
    SCOPED(fd_release) int server = -1;
    Error err = {0};

    if (treatment.reachable)
        destination.allow = NULL;
    /* A proxy above us seldom opens a tunnel for plain HTTP. */
    if (carried && request->target.port == 80)
        serve_inside(proxy, client, &request->target, NULL);
    else if (dial(&destination, treatment.reads ? NULL : &server, &err) < 0) {
        /* Its client awaits TLS, and would not show our answer. */
        if (carried && err.code != -EPERM) {
            SCOPED(memory_release)
            char *message = xformat("the gateway cannot reach %s: %s", request->target.host, err.message);
            denial_count(proxy, &request->target, message);
        }
        failure_answer(proxy, client, &destination, &err);
    } else if (!carried && stream_write(client, established, strlen(established)) < 0)
        return;
    else if (treatment.reads)
        serve_inside(proxy, client, &request->target, treatment.identity);
    else
        forward_tunnel(client, server, &proxy->traffic);
}

static int route_forward(Proxy *proxy, Stream *client, ProxyRequest *request, const CredentialRoute *route,
                         const char *rest, Error *err) {
    Endpoint target = {0};

    (void) url_endpoint(route->url, &target);
    Forwarding how = forwarding_to(proxy, &target, text_after(route->url, "https:"), route);
    return forward_route(client, request, &how, rest, err);
}

static void serve_route(Proxy *proxy, Stream *client, ProxyRequest *request) {
    static const Endpoint self = {GATEWAY_HOST, GATEWAY_PORT, true};
    Error err = {0};

    for (const CredentialRoute *route = proxy->routes; route && route < proxy->routes + proxy->route_count; route++) {
        const char *rest = route_match(route, request->path);
        if (!rest)
            continue;
        /* TRACE asks a server to send the request back, credential included. */
        bool echoes = strcasecmp(request->method, "TRACE") == 0 || strcasecmp(request->method, "TRACK") == 0;
        if (echoes || !route_path_is_confined(rest)) {
            SCOPED(memory_release)
            char *message =
                xformat("the gateway denied %s route '%s'", echoes ? "tracing" : "a path that may leave", route->name);
            deny(proxy, client, &self, message);
        } else if (route->meter && meter_admit(route->meter, request->method, rest, &err) < 0) {
            /* Clients retry most other statuses. */
            refuse(client, err.code == -ENOENT ? 404 : 400, err.message);
        } else if (route_forward(proxy, client, request, route, rest, &err) < 0) {
            fail(client, route->name, &err);
        }
        return;
    }
    refuse(client, 404, "the gateway has no such route");
}

void proxy_serve(Proxy *proxy, int fd) {
    SCOPED(stream_close) Stream client = {.fd = fd, .idle_usec = proxy->idle_usec};
    SCOPED(request_release) ProxyRequest request = {0};

    if (!request_take(proxy, &client, &request))
        return;
    if (request.kind == REQUEST_ROUTE)
        serve_route(proxy, &client, &request);
    else if (text_equal(request.method, SANDBOX_METHOD_NAME))
        serve_name(proxy, &client, &request);
    else if (request.kind == REQUEST_TUNNEL)
        serve_tunnel(proxy, &client, &request);
    else
        serve_request(proxy, &client, &request);
}

void proxy_turn_away(int fd, unsigned limit) {
    SCOPED(memory_release) char *message = xformat("the gateway serves at most %u connections at once", limit);
    refuse(&(Stream){.fd = fd}, 503, message);
    fd_release(&fd);
}
