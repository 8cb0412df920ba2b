/* The calls on tokens, log-in links and the audit log. */
#include "base/quantity.h"
#include "base/text.h"
#include "store/records/credentials.h"
#include "web/calls/handlers.h"

#define LINK_LIFETIME (10 * USEC_PER_MINUTE)

int call_token_create(Call *call, Error *err) {
    const char *name = json_get_label(call->request, "name");
    SCOPED(json_release) json_t *roles = json_object();

    if (!text_is_name(name))
        return error_set(err, -EINVAL, "'%.80s' cannot name a token: use up to 64 letters, digits, '.', '_' and '-'",
                         name);
    FOR_EACH_ITEM (grant, json_object_get(call->request, "grants"))
        if (roles_grant(roles, json_string_value(grant) ?: "", call->engine->config, err) < 0)
            return -EINVAL;
    if (json_object_size(roles) == 0)
        return error_set(err, -EINVAL, "a token needs a --role: viewer, submitter, approver or admin");
    int r = token_create(call->engine->db, name, roles, call->person,
                         (uint64_t) json_get_int(call->request, "lifetime"), &call->result, err);
    if (r < 0)
        return r;

    SCOPED(memory_release) char *grants = json_dumps(roles, JSON_COMPACT), *detail = xformat("%s %s", name, grants);
    call_audit_record(call, "token-create", NULL, detail);
    return 0;
}

json_t *call_token_list(const Call *call) {
    return tokens_list(call->engine->db);
}

int call_token_revoke(Call *call, Error *err) {
    const char *name = json_get_label(call->request, "name");

    if (!token_revoke(call->engine->db, name))
        return error_set(err, CALL_MISSING, "there is no token '%.64s'", name);
    call_audit_record(call, "token-revoke", NULL, name);
    call->result = json_pack("{s:s}", "name", name);
    return 0;
}

/* A listener on every address is reached here by loopback. The caller frees it. */
static char *console_url(const json_t *config) {
    const char *listen = json_get_label(config, "listen"), *url = json_get_text(config, "public_url");
    const char *port = text_after(listen, "0.0.0.0:") ?: text_after(listen, "[::]:");

    return url ? xstrdup(url)
               : xformat("%s://%s%s", json_object_get(config, "tls") ? "https" : "http", port ? "localhost:" : "",
                         port ?: listen);
}

int call_login_link(Call *call, Error *err) {
    uint64_t expires = realtime_usec() + LINK_LIFETIME;

    if (!call->peer)
        return error_set(err, CALL_FORBIDDEN, "only a local caller can make a log-in link");
    SCOPED(memory_release) char *secret = link_create(call->engine->db, call->peer, expires);
    SCOPED(memory_release) char *base = console_url(call->engine->config);
    call_audit_record(call, "login-link", NULL, NULL);
    call->result = json_pack("{s:o, s:s, s:s, s:O}", "url", json_sprintf("%s/login#%s", base, secret), "expires",
                             timestamp_text(expires).text, "name", call->person, "roles", call->roles);
    return 0;
}

int call_audit(Call *call, Error *err) {
    SCOPED(json_release) json_t *projects = call_projects(call);
    Db *db = call->engine->db;
    Page page;

    int r = call_page(call, &page, err);
    if (r < 0)
        return r;
    json_t *entries = audit_list(db, projects, json_get_int(call->request, "incident"), page.before, page.limit + 1,
                                 roles_in(call->roles, NULL) == ROLE_ADMIN);
    call->result = page_result(&page, "entries", entries);
    return 0;
}
