#include "store/records/credentials.h"

#include "config/access.h"
#include "store/query.h"

#define TOKEN_PREFIX "darn_"
#define MOST_TOKENS 1000
/* For each token and each user; the oldest go first. */
#define MOST_SESSIONS 100
#define SELECT_TOKEN "SELECT name, roles_json, creator, created, expires, used FROM tokens "

json_t *peer_roles(const json_t *peer, const json_t *config) {
    const json_t *access = json_object_get(config, "access");
    const json_t *users = json_object_get(access, "users"), *groups = json_object_get(access, "groups");
    int64_t uid = json_get_int(peer, "uid");
    json_t *roles = json_object();

    /* These two can write the database anyway. */
    if (uid == 0 || uid == geteuid() || (!users && !groups))
        json_set_text(roles, EVERY_PROJECT, role_name(ROLE_ADMIN));
    roles_merge(roles, json_object_get(users, json_get_label(peer, "name")));
    FOR_EACH_ITEM (group, json_object_get(peer, "groups"))
        roles_merge(roles, json_object_get(groups, json_string_value(group)));
    return roles;
}

static json_t *token_finish(json_t *row) {
    return row_spell_time(row_spell_time(row_spell_time(row, "created"), "expires"), "used");
}

int token_create(Db *db, const char *name, const json_t *roles, const char *creator, uint64_t lifetime_usec,
                 json_t **ret_token, Error *err) {
    SCOPED(memory_release) char *secret = secret_invent(TOKEN_PREFIX);
    uint64_t now = realtime_usec();

    if (db_number(db, "SELECT 1 FROM tokens WHERE name = ?", DB_TEXT(name)))
        return error_set(err, -EALREADY, "there is a token '%s' already; revoke it first", name);
    if (db_number(db, "SELECT count(*) FROM tokens") >= MOST_TOKENS)
        return error_set(err, -EALREADY, "there are %d tokens, which is the limit", MOST_TOKENS);
    db_run(db, "INSERT INTO tokens (name, hash, roles_json, creator, created, expires) VALUES (?, ?, ?, ?, ?, ?)",
           DB_TEXT(name), DB_TEXT(hash_of(secret).hex), DB_JSON(roles), DB_TEXT(creator), DB_INT(now),
           DB_ID(lifetime_usec ? now + lifetime_usec : 0));
    *ret_token = token_finish(db_row(db, SELECT_TOKEN "WHERE name = ?", DB_TEXT(name)));
    json_set_text(*ret_token, "token", secret);
    return 0;
}

json_t *tokens_list(Db *db) {
    json_t *rows = db_rows(db, SELECT_TOKEN "ORDER BY name");

    FOR_EACH_ITEM (row, rows)
        token_finish(row);
    return rows;
}

bool token_revoke(Db *db, const char *name) {
    return db_number(db, "DELETE FROM tokens WHERE name = ? RETURNING 1", DB_TEXT(name));
}

/* Takes the row. A peer's roles follow the configuration, also in a session that began under another. */
static Holder holder_read(json_t *row, const json_t *config) {
    const json_t *peer = json_object_get(row, "peer");

    if (json_is_object(peer)) {
        json_object_set(row, "name", json_object_get(peer, "name"));
        json_object_set_new(row, "roles", peer_roles(peer, config));
    }
    Holder holder = ROW_READ(Holder, row, FIELD_LABEL(Holder, name), FIELD(Holder, roles), FIELD(Holder, expires),
                             FIELD(Holder, token), FIELD(Holder, peer));
    if (json_object_size(holder.roles) == 0)
        holder_release(&holder);
    return holder;
}

Holder holder_of_token(Db *db, const json_t *config, const Hash *hash) {
    uint64_t now = realtime_usec();
    json_t *row = db_row(db,
                         "SELECT id AS token, 'token:' || name AS name, roles_json, expires, used FROM tokens"
                         " WHERE hash = ?1 AND coalesce(expires > ?2, 1)",
                         DB_TEXT(hash->hex), DB_INT(now));

    /* Each write waits for the disk, so the time of use is kept roughly. */
    if (row && (uint64_t) json_get_int(row, "used") + USEC_PER_HOUR < now)
        db_run(db, "UPDATE tokens SET used = ? WHERE hash = ?", DB_INT(now), DB_TEXT(hash->hex));
    return holder_read(row, config);
}

Holder holder_of_session(Db *db, const json_t *config, const Hash *hash) {
    return holder_read(db_row(db,
                              "SELECT token, 'token:' || name AS name, roles_json, s.expires, peer_json"
                              " FROM sessions s LEFT JOIN tokens t ON t.id = token"
                              " WHERE s.hash = ? AND NOT is_link AND s.expires > ?",
                              DB_TEXT(hash->hex), DB_INT(realtime_usec())),
                       config);
}

Holder holder_of_link(Db *db, const json_t *config, const Hash *hash) {
    return holder_read(db_row(db, "DELETE FROM sessions WHERE hash = ? AND is_link AND expires > ? RETURNING peer_json",
                              DB_TEXT(hash->hex), DB_INT(realtime_usec())),
                       config);
}

static char *session_store(Db *db, bool is_link, int64_t token, const json_t *peer, uint64_t expires) {
    char *secret = secret_invent(is_link ? LINK_PREFIX : "");

    db_run(db,
           "DELETE FROM sessions WHERE expires < ? OR id IN (SELECT id FROM sessions"
           " WHERE token = ? OR peer_json ->> 'name' = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
           DB_INT(realtime_usec()), DB_ID(token), DB_TEXT(json_get_text(peer, "name")), DB_INT(MOST_SESSIONS - 1));
    db_run(db, "INSERT INTO sessions (hash, is_link, token, peer_json, expires) VALUES (?, ?, ?, ?, ?)",
           DB_TEXT(hash_of(secret).hex), DB_INT(is_link), DB_ID(token), DB_JSON(peer), DB_INT(expires));
    return secret;
}

char *link_create(Db *db, const json_t *peer, uint64_t expires) {
    return session_store(db, true, 0, peer, expires);
}

char *session_open(Db *db, const Holder *holder, uint64_t expires) {
    return session_store(db, false, holder->token, holder->peer,
                         holder->expires && holder->expires < expires ? holder->expires : expires);
}

void session_close(Db *db, const Hash *hash) {
    db_run(db, "DELETE FROM sessions WHERE hash = ?", DB_TEXT(hash->hex));
}
