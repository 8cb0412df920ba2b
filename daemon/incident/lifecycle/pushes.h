/* darn's own commits on remotes, fixes and reverts alike: the table `pushes`. A job announces each one before it
 * pushes it. Call all of this inside a transaction, but for pushes_record(). */
#pragma once

#include "incident/core/engine.h"

/* Stores a job's "push" event (stages/promote/push/publish.h). */
void pushes_record(Engine *engine, int64_t incident, const json_t *event);

/* CI has said something of this commit. If an incident is waiting for that, it asks the forge at once. */
void pushes_hear(Engine *engine, const char *project, const char *sha);

/* The incident's commits that reached the remote, oldest first. The caller owns the array.
 *   {"sha", "kind": "fix" | "revert", "stage", "branch", "undone": bool, "pull": {"number", "url"} that darn opened, or
 *    null, "ci": "pending" | "green" | "failing" | "worse" | "unconfirmed", or null for a revert, "detail": in words}
 */
json_t *pushes_view(Db *db, int64_t incident);
