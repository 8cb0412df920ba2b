#include "web/calls/access.h"

#include "base/quantity.h"
#include "base/text.h"
#include "store/records/rows.h"
#include "web/credentials.h"

#define MOST_TOKENS 1000
#define LINK_LIFETIME (10 * USEC_PER_MINUTE)
#define SELECT_TOKEN "SELECT name, roles_json, creator, created, expires, used FROM tokens "

static json_t *token_finish(json_t *row) {
    return row_spell_time(row_spell_time(row_spell_time(row, "created"), "expires"), "used");
}

static int token_store(Call *call, const char *name, const json_t *roles, Error *err) {
    uint64_t now = realtime_usec(), lifetime = (uint64_t) json_get_int(call->request, "lifetime");
    SCOPED(memory_release) char *secret = secret_invent(TOKEN_PREFIX), *grants = json_dumps(roles, JSON_COMPACT);
    SCOPED(memory_release) char *detail = xformat("%s %s", name, grants);
    Db *db = call->engine->db;

    if (db_number(db, "SELECT 1 FROM tokens WHERE name = ?", DB_TEXT(name)))
        return error_set(err, -EALREADY, "there is a token '%s' already; revoke it first", name);
    if (db_number(db, "SELECT count(*) FROM tokens") >= MOST_TOKENS)
        return error_set(err, -EALREADY, "there are %d tokens, which is the limit", MOST_TOKENS);
    db_run(db, "INSERT INTO tokens (name, hash, roles_json, creator, created, expires) VALUES (?, ?, ?, ?, ?, ?)",
           DB_TEXT(name), DB_TEXT(hash_of(secret).hex), DB_JSON(roles), DB_TEXT(call->person), DB_INT(now),
           DB_ID(lifetime ? now + lifetime : 0));
    call_audit_record(call, "token-create", NULL, detail);
    call->result = token_finish(db_row(db, SELECT_TOKEN "WHERE name = ?", DB_TEXT(name)));
    json_set_text(call->result, "token", secret);
    return 0;
}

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
    return token_store(call, name, roles, err);
}

int call_token_list(Call *call, Error *err) {
    (void) err;
    call->result = db_rows(call->engine->db, SELECT_TOKEN "ORDER BY name");
    FOR_EACH_ITEM (row, call->result)
        token_finish(row);
    return 0;
}

int call_token_revoke(Call *call, Error *err) {
    const char *name = json_get_label(call->request, "name");

    call->result = db_row(call->engine->db, "DELETE FROM tokens WHERE name = ? RETURNING name", DB_TEXT(name));
    if (!call->result)
        return error_set(err, CALL_MISSING, "there is no token '%.64s'", name);
    call_audit_record(call, "token-revoke", NULL, name);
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
