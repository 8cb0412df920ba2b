#include "web/credentials.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>

#include "base/quantity.h"
#include "base/text.h"
#include "config/access.h"

#define MOST_GROUPS 1024
/* For each token and each user; the oldest go first. */
#define MOST_SESSIONS 100

static json_t *peer_groups(int fd, gid_t primary) {
    gid_t ids[MOST_GROUPS + 1] = {primary};
    socklen_t size = MOST_GROUPS * sizeof *ids;
    json_t *names = json_array();

    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, ids + 1, &size) < 0)
        size = 0;
    for (size_t i = 0; i <= size / sizeof *ids; i++) {
        const struct group *group = getgrgid(ids[i]);
        if (group)
            json_array_append_new(names, json_text(group->gr_name));
    }
    return names;
}

json_t *peer_identify(int fd, const json_t *config) {
    struct ucred peer = {.uid = (uid_t) -1, .gid = (gid_t) -1};
    socklen_t size = sizeof peer;

    (void) getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    const struct passwd *account = getpwuid(peer.uid);
    json_t *name = account ? json_text(account->pw_name) : json_sprintf("uid %u", peer.uid);
    bool groups_matter = json_object_get(json_object_get(config, "access"), "groups");
    return json_pack("{s:o, s:I, s:o}", "name", name, "uid", (json_int_t) peer.uid, "groups",
                     groups_matter ? peer_groups(fd, peer.gid) : json_array());
}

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

/* A peer's roles follow the configuration, also in a session that began under another. */
static json_t *holder_finish(json_t *row, const json_t *config) {
    SCOPED(json_release) json_t *holder = row;
    const json_t *peer = json_object_get(holder, "peer");

    if (json_is_object(peer)) {
        json_object_set(holder, "name", json_object_get(peer, "name"));
        json_object_set_new(holder, "roles", peer_roles(peer, config));
    }
    return json_object_size(json_object_get(holder, "roles")) > 0 ? MOVE(holder) : NULL;
}

json_t *holder_of_token(Db *db, const json_t *config, const Hash *hash) {
    uint64_t now = realtime_usec();
    json_t *row = db_row(db,
                         "SELECT id AS token, 'token:' || name AS name, roles_json, expires, used FROM tokens"
                         " WHERE hash = ?1 AND coalesce(expires > ?2, 1)",
                         DB_TEXT(hash->hex), DB_INT(now));

    /* Each write waits for the disk, so the time of use is kept roughly. */
    if (row && (uint64_t) json_get_int(row, "used") + USEC_PER_HOUR < now)
        db_run(db, "UPDATE tokens SET used = ? WHERE hash = ?", DB_INT(now), DB_TEXT(hash->hex));
    return holder_finish(row, config);
}

json_t *holder_of_session(Db *db, const json_t *config, const Hash *hash) {
    return holder_finish(db_row(db,
                                "SELECT token, 'token:' || name AS name, roles_json, s.expires, peer_json"
                                " FROM sessions s LEFT JOIN tokens t ON t.id = token"
                                " WHERE s.hash = ? AND NOT is_link AND s.expires > ?",
                                DB_TEXT(hash->hex), DB_INT(realtime_usec())),
                         config);
}

json_t *holder_of_link(Db *db, const json_t *config, const Hash *hash) {
    return holder_finish(db_row(db,
                                "DELETE FROM sessions WHERE hash = ? AND is_link AND expires > ? RETURNING peer_json",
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

char *session_open(Db *db, const json_t *holder, uint64_t expires) {
    uint64_t latest = (uint64_t) json_get_int(holder, "expires");

    return session_store(db, false, json_get_int(holder, "token"), json_object_get(holder, "peer"),
                         latest && latest < expires ? latest : expires);
}

void session_close(Db *db, const Hash *hash) {
    db_run(db, "DELETE FROM sessions WHERE hash = ?", DB_TEXT(hash->hex));
}
