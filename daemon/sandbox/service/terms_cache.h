/* darnd's terms (sandbox/terms.h) as the service holds them, and the CPU time charged under them. Safe from threads.
 *
 * Every call follows the file, so a reload counts from the next request. Only a file that root or darnd's user wrote
 * counts. The pool keeps a copy of the last such one, which holds if the file goes or is replaced by someone else's. */
#pragma once

#include "base/json.h"

typedef struct TermsCache TermsCache;

/* Call it in the claimed pool. 'state' is borrowed. */
int terms_cache_open(const char *state, TermsCache **ret_cache, Error *err);
/* Accepts NULL. */
void terms_cache_free(TermsCache *cache);

/* Whether the user is root, the service's, or darnd's: the owner of the state directory or the database, unless bound.
 */
bool terms_cache_trusts(TermsCache *cache, uid_t uid);

/* The caller owns *ret_profile, which stays NULL if the user is not bound. While darnd's file cannot be read, it fails
 * for every user who could be. */
int terms_cache_profile(TermsCache *cache, uid_t uid, json_t **ret_profile, Error *err);

/* Appends the secret files, with links resolved. */
void terms_cache_secrets(TermsCache *cache, Strings *out);

/* Adds to the profile's day. It reaches the disk at once if 'settled', and otherwise within seconds. */
void terms_cache_charge(TermsCache *cache, const json_t *profile, uint64_t cpu_usec, bool settled);
/* -EDQUOT once the profile has used its day's CPU time. */
int terms_cache_check_budget(TermsCache *cache, const json_t *profile, Error *err);
