/* Tokens, log-in links and sessions. Each secret is 256 random bits, and only its SHA-256 is stored.
 * Call those that take a Db inside a transaction. */
#pragma once

#include "store/db.h"
#include "store/hash.h"

#define TOKEN_PREFIX "darn_"
#define LINK_PREFIX "link_"

/* Who is at the other end of a Unix socket: {"name", "uid", "groups": [names]}. The caller owns it. */
json_t *peer_identify(int fd, const json_t *config);
/* The ROLES of config/access.h that such a peer has now. The caller owns them. */
json_t *peer_roles(const json_t *peer, const json_t *config);

/* A HOLDER is {"name", "roles", "expires": usec or null, "token": its id or null, "peer": as above or null}.
 * These give one, which the caller owns, or NULL if the secret is unknown, revoked or expired. */
json_t *holder_of_token(Db *db, const json_t *config, const Hash *hash);
json_t *holder_of_session(Db *db, const json_t *config, const Hash *hash);
/* This uses the link up. */
json_t *holder_of_link(Db *db, const json_t *config, const Hash *hash);

/* Each returns the new secret, which the caller frees. A session ends no later than its holder's token. */
char *link_create(Db *db, const json_t *peer, uint64_t expires);
char *session_open(Db *db, const json_t *holder, uint64_t expires);
void session_close(Db *db, const Hash *hash);
