/* The two files in the state directory through which darnd and darn-sandboxd agree, so that neither needs the other to
 * be running. Each is replaced in one step, and holds no secret.
 *
 * darnd writes TERMS_FILE:
 *   {"secret_files": [paths that no sandbox may show],
 *    "profiles": [those with bound users: {"name", "users": [names], "uids": [numbers], "writes": bool,
 *                 "limits": a policy's numbers and "runtime", "network", "folders", "sandboxes",
 *                 "daily_cpu_usec"?, "charged"?: {DAY: the CPU time that darnd charged itself}}]}
 * The service writes TERMS_USAGE_FILE: {PROFILE: {DAY: the CPU time of its bound users' sandboxes}}.
 * Times are microseconds, and a DAY is the number of one in UTC. */
#pragma once

#include <sys/stat.h>

#include "base/json.h"
#include "base/quantity.h"

#define TERMS_FILE "terms.json"
#define TERMS_USAGE_FILE "sandboxd-usage.json"

/* Reads one of them from a folder, through no link. -ENOENT if there is none. Unless the file is missing, *ret_status
 * is set, also after a failure; it may be NULL. The caller owns *ret_document. */
int terms_read(const char *folder, const char *file, json_t **ret_document, struct stat *ret_status, Error *err);
/* Writes one for all to read who can enter the folder, unless it is there already as our own. */
int terms_write(const char *folder, const char *file, const json_t *document, Error *err);

/* The profile that holds this user, or NULL. It lives as long as 'terms'. */
json_t *terms_profile_of(const json_t *terms, uid_t uid);

/* Today's DAY. */
ShortText terms_today(void);

/* Appends the "secret_files" of the terms, or of any object, as they are now named without links. */
void terms_secrets(const json_t *terms, Strings *out);
