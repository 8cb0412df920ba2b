/* Tokens, log-in links and sessions. Each secret is 256 random bits, and only its SHA-256 is stored.
 * Call those that take a Db inside a transaction. */
#pragma once

#include "store/db.h"
#include "store/hash.h"

#define LINK_PREFIX "link_"

/* A PEER is the other end of a Unix socket: {"name", "uid", "groups": [names]}. This gives the ROLES of config/access.h
 * that it has now, which the caller owns. */
json_t *peer_roles(const json_t *peer, const json_t *config);

/* A 'lifetime_usec' of 0 is for ever. Gives its row of the list with the secret as "token", which the caller owns.
 * -EALREADY if the name is taken or there are too many. */
int token_create(Db *db, const char *name, const json_t *roles, const char *creator, uint64_t lifetime_usec,
                 json_t **ret_token, Error *err);
/* [{"name", "roles", "creator", "created", "expires", "used"}]. The caller owns it. */
json_t *tokens_list(Db *db);
/* Its sessions end with it. False if there is none of that name. */
bool token_revoke(Db *db, const char *name);

/* Whoever presents a secret. */
typedef struct Holder {
    const char *name;
    json_t *roles;
    uint64_t expires;   /* 0 is never. */
    int64_t token;      /* The id of their token, */
    const json_t *peer; /* or else the PEER that made their log-in link. */
    json_t *row;        /* The members point into this. */
} Holder;

DEFINE_ROW_RELEASE(holder_release, Holder)

/* The result is zeroed if the secret is unknown, revoked or expired, or gives no role. */
Holder holder_of_token(Db *db, const json_t *config, const Hash *hash);
Holder holder_of_session(Db *db, const json_t *config, const Hash *hash);
/* This uses the link up. */
Holder holder_of_link(Db *db, const json_t *config, const Hash *hash);

/* Each returns the new secret, which the caller frees. A session ends no later than its holder's token. */
char *link_create(Db *db, const json_t *peer, uint64_t expires);
char *session_open(Db *db, const Holder *holder, uint64_t expires);
void session_close(Db *db, const Hash *hash);
