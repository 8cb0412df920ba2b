#include "web/api.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <strings.h>

#include "base/quantity.h"
#include "base/text.h"
#include "store/records/audit.h"

#define MOST_FAILURES 10

static ThrottleSlot *slot_find(Throttle *throttle, const char *address) {
    uint64_t now = monotonic_usec();

    for (size_t i = 0; i < COUNT_OF(throttle->slots); i++)
        if (throttle->slots[i].until > now && text_equal(throttle->slots[i].address, address))
            return &throttle->slots[i];
    return NULL;
}

static ThrottleSlot *slot_claim(Throttle *throttle, const char *address) {
    ThrottleSlot *oldest = throttle->slots;

    for (size_t i = 1; i < COUNT_OF(throttle->slots); i++)
        if (throttle->slots[i].until < oldest->until)
            oldest = &throttle->slots[i];
    *oldest = (ThrottleSlot){.until = monotonic_usec() + USEC_PER_MINUTE};
    snprintf(oldest->address, sizeof oldest->address, "%s", address);
    return oldest;
}

/* True after ten failures, for the rest of the minute that began with the first. */
static bool throttle_blocks(Throttle *throttle, const char *address) {
    const ThrottleSlot *slot = slot_find(throttle, address);
    return slot && slot->failures >= MOST_FAILURES;
}

static void throttle_count(Throttle *throttle, const char *address) {
    (slot_find(throttle, address) ?: slot_claim(throttle, address))->failures++;
}

void visitor_release(Visitor *visitor) {
    holder_release(&visitor->holder);
}

static bool site_is_secure(const json_t *config) {
    return json_object_get(config, "tls") || text_after(json_get_label(config, "public_url"), "https://");
}

/* Browsers let no other host, and no page without TLS, set a cookie with that prefix. */
static const char *cookie_name(const json_t *config) {
    return site_is_secure(config) ? "__Host-darn_session" : "darn_session";
}

static void cookie_set(const json_t *config, const char *secret, uint64_t lifetime_usec, Reply *reply) {
    SCOPED(memory_release)
    char *cookie = xformat("%s=%s; Path=/; Max-Age=%" PRIu64 "; HttpOnly; SameSite=Lax%s", cookie_name(config), secret,
                           lifetime_usec / USEC_PER_SEC, site_is_secure(config) ? "; Secure" : "");
    reply_header(reply, MHD_HTTP_HEADER_SET_COOKIE, cookie);
}

/* The CSRF token follows from the cookie, and not from what the database holds. */
static Visitor visitor_with_cookie(const char *secret) {
    SCOPED(memory_release) char *salted = xformat("csrf:%s", secret);
    return (Visitor){.by_cookie = true, .hash = hash_of(secret), .csrf = hash_of(salted)};
}

static bool unauthorized_refuse(Reply *reply, const char *message) {
    reply_error(reply, MHD_HTTP_UNAUTHORIZED, "%s", message);
    reply_header(reply, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer realm=\"darn\"");
    return false;
}

static bool throttled_refuse(Reply *reply) {
    reply_release(reply);
    reply_error(reply, MHD_HTTP_TOO_MANY_REQUESTS, "too many failed log-ins from this address; wait a minute");
    reply_header(reply, MHD_HTTP_HEADER_RETRY_AFTER, "60");
    return false;
}

static bool commit_or_refuse(Db *db, Reply *ret_reply) {
    Error err = {0};

    if (db_commit(db, &err) >= 0)
        return true;
    reply_error(ret_reply, MHD_HTTP_INTERNAL_SERVER_ERROR, "darnd's database failed; its log says why");
    ret_reply->private_cause = xstrdup(err.message);
    return false;
}

bool auth_refresh(Engine *engine, Visitor *visitor, Reply *ret_reply) {
    visitor_release(visitor);
    db_begin(engine->db);
    visitor->holder =
        (visitor->by_cookie ? holder_of_session : holder_of_token)(engine->db, engine->config, &visitor->hash);
    if (!commit_or_refuse(engine->db, ret_reply))
        return false;
    return visitor->holder.row ||
           unauthorized_refuse(ret_reply, visitor->by_cookie ? "the session has ended; log in again"
                                                             : "the token is unknown, revoked or expired");
}

static bool origin_check(const json_t *config, const Request *request, Reply *ret_reply) {
    const char *origin = request_header(request, MHD_HTTP_HEADER_ORIGIN),
               *host = request_header(request, MHD_HTTP_HEADER_HOST);

    if (!origin || strcasecmp(origin, json_get_label(config, "public_url")) == 0)
        return true;
    const char *site = text_after(origin, "https://") ?: text_after(origin, "http://");
    if (site && text_equal(site, host))
        return true;
    reply_error(ret_reply, MHD_HTTP_FORBIDDEN, "the request comes from another site; behind a proxy, set `public_url`");
    return false;
}

static bool csrf_check(const Visitor *visitor, const Request *request, Reply *ret_reply) {
    const char *given = request_header(request, "X-Darn-CSRF") ?: "";

    if (strlen(given) == strlen(visitor->csrf.hex) && CRYPTO_memcmp(given, visitor->csrf.hex, strlen(given)) == 0)
        return true;
    reply_error(ret_reply, MHD_HTTP_FORBIDDEN, "X-Darn-CSRF must hold the `csrf` of GET /api/v1/session");
    return false;
}

/* A good token passes whatever its address has failed at: behind a proxy, all share one. */
static bool bearer_identify(Engine *engine, Throttle *throttle, const Request *request, const char *token,
                            Visitor *ret_visitor, Reply *ret_reply) {
    ret_visitor->hash = hash_of(token + strspn(token, " "));
    if (auth_refresh(engine, ret_visitor, ret_reply) || ret_reply->status != MHD_HTTP_UNAUTHORIZED)
        return ret_reply->status == 0;
    if (throttle_blocks(throttle, request->address))
        return throttled_refuse(ret_reply);
    throttle_count(throttle, request->address);
    return false;
}

bool auth_identify(Engine *engine, Throttle *throttle, const Request *request, Visitor *ret_visitor, Reply *ret_reply) {
    const char *authorization = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);
    const char *cookie = MHD_lookup_connection_value(request->http, MHD_COOKIE_KIND, cookie_name(engine->config));

    /* Other schemes may be meant for a proxy in front. */
    if (authorization && strncasecmp(authorization, "Bearer ", strlen("Bearer ")) == 0)
        return bearer_identify(engine, throttle, request, authorization + strlen("Bearer "), ret_visitor, ret_reply);
    if (text_empty(cookie))
        return unauthorized_refuse(ret_reply, "log in with `darn login`, or send a token as Authorization: Bearer");
    *ret_visitor = visitor_with_cookie(cookie);
    if (!auth_refresh(engine, ret_visitor, ret_reply))
        return false;
    return request_only_reads(request) ||
           (origin_check(engine->config, request, ret_reply) && csrf_check(ret_visitor, request, ret_reply));
}

void auth_describe(const Visitor *visitor, Reply *ret_reply) {
    const Holder *holder = &visitor->holder;

    ret_reply->status = MHD_HTTP_OK;
    ret_reply->body = json_pack("{s:s, s:O, s:s?, s:s?, s:s}", "name", holder->name, "roles", holder->roles, "csrf",
                                visitor->by_cookie ? visitor->csrf.hex : NULL, "expires",
                                holder->expires ? timestamp_text(holder->expires).text : NULL, "version", DARN_VERSION);
}

/* Returns the session's secret, or NULL if nobody holds the one that was given. */
static char *session_begin(Engine *engine, const Request *request, const char *secret, uint64_t lifetime_usec) {
    Hash hash = hash_of(secret);
    SCOPED(holder_release)
    Holder holder =
        (text_after(secret, LINK_PREFIX) ? holder_of_link : holder_of_token)(engine->db, engine->config, &hash);

    if (!holder.row)
        return NULL;
    SCOPED(memory_release) char *detail = xformat("from %s", request->address);
    audit_record(engine->db, &(AuditEntry){holder.name, "console", "login", .detail = detail});
    return session_open(engine->db, &holder, realtime_usec() + lifetime_usec);
}

void auth_log_in(Engine *engine, Throttle *throttle, const Request *request, const char *secret, Reply *ret_reply) {
    uint64_t lifetime_usec = (uint64_t) json_get_int(json_object_get(engine->config, "access"), "session");

    if (!origin_check(engine->config, request, ret_reply))
        return;
    if (throttle_blocks(throttle, request->address)) {
        (void) throttled_refuse(ret_reply);
        return;
    }
    db_begin(engine->db);
    SCOPED(memory_release) char *session = session_begin(engine, request, secret, lifetime_usec);
    if (!commit_or_refuse(engine->db, ret_reply))
        return;
    if (!session) {
        throttle_count(throttle, request->address);
        (void) unauthorized_refuse(ret_reply, text_after(secret, LINK_PREFIX)
                                                  ? "this link was used already, or has expired; run `darn login` again"
                                                  : "the token is unknown, revoked or expired");
        return;
    }

    SCOPED(visitor_release) Visitor visitor = visitor_with_cookie(session);
    if (!auth_refresh(engine, &visitor, ret_reply))
        return;
    auth_describe(&visitor, ret_reply);
    cookie_set(engine->config, session, lifetime_usec, ret_reply);
}

void auth_log_out(Engine *engine, const Visitor *visitor, Reply *ret_reply) {
    if (!visitor->by_cookie) {
        reply_error(ret_reply, MHD_HTTP_BAD_REQUEST, "a token has no session; `darn token revoke` ends it");
        return;
    }
    db_begin(engine->db);
    session_close(engine->db, &visitor->hash);
    audit_record(engine->db, &(AuditEntry){visitor->holder.name, "console", .action = "logout"});
    if (!commit_or_refuse(engine->db, ret_reply))
        return;
    *ret_reply = (Reply){.status = MHD_HTTP_OK, .body = json_object()};
    cookie_set(engine->config, "", 0, ret_reply);
}
