/* A race that runs on a worker. Its assignment is a row of 'assignments', in one of these states:
 *
 *   open       no worker has claimed it             working    the worker has its spec and commits
 *   claimed    a `pack` job gathers what it needs   delivered  its result is on disk, for an `accept` job to judge
 *   closed     judged, revoked or expired, as 'reason' says
 *
 * The incident is `repairing` throughout, and a trigger closes the assignment when it leaves that state for any cause.
 * So a result is acted on in the transaction that ends its assignment, and a crash before that repeats only the
 * judging. The token works in the first three states. Call all of these inside a transaction. */
#pragma once

#include "incident/engine.h"

/* Why this incident's race must run on this host, or NULL. */
const char *remote_obstacle(const Turn *turn);

/* Turns the `race` job that the turn asked for into an assignment, which expires after 'lifetime_usec'. The turn then
 * starts no job. Returns the assignment's id. */
int64_t remote_open(Turn *turn, uint64_t lifetime_usec);

/* What `darnd --worker` reads: {"url", "assignment", "token", "ca"?}. Each call makes a new token, and voids the one
 * before. 'url' is darnd's as a node sees it; 'ca' is PEM text, or NULL for the system's authorities. NULL unless the
 * assignment is `open`. The caller owns it. */
json_t *remote_payload(Db *db, int64_t assignment, const char *url, const char *ca);

/* Closes an assignment, unless its result has arrived; says whether it did. Its worker stops at its next call, and the
 * incident's next turn finds the race interrupted. */
bool remote_revoke(Db *db, int64_t assignment, const char *reason);

/* The turn of a `repairing` incident: starts the job that its assignment needs. 'done' gets the end of the race, as
 * from a `race` job. False if the race has no assignment that is still alive. */
bool remote_plan(Turn *turn, void (*done)(Turn *turn, const JobEnd *end));
