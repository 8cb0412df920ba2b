/* darn's own commits on remotes, fixes and reverts alike: the table `pushes`. A job announces each one before it
 * pushes it. */
#pragma once

#include "store/db.h"

/* Stores a job's "push" event (stages/promote/push/publish.h). */
void pushes_record(Db *db, int64_t incident, const json_t *event);

/* CI has said something of this commit. True if an incident is waiting for that, and so should ask the forge. */
bool pushes_mark_news(Db *db, const char *project, const char *sha);
/* Whether that has happened to one of the step's commits since the last call. */
bool pushes_take_news(Db *db, int64_t step);

/* How many of the incident's commits did not reach the remote. */
int64_t pushes_lost(Db *db, int64_t incident);
/* The reason of its latest live step that pushed, which the caller frees; NULL if none did. */
char *pushes_live_reason(Db *db, int64_t incident);

/* The incident's commits that reached the remote, oldest first. The caller owns the array.
 *   {"sha", "kind": "fix" | "revert", "stage", "branch", "undone": bool, "pull": {"number", "url"} that darn opened, or
 *    null, "ci": "pending" | "green" | "failing" | "worse" | "unconfirmed", or null for a revert, "detail": in words}
 */
json_t *pushes_view(Db *db, int64_t incident);
