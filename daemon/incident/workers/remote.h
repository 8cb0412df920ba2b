/* A race that runs on a worker. Its assignment is a row of 'assignments', in one of these states:
 *
 *   open       no worker has claimed it             working    the worker has its spec and commits
 *   claimed    a `pack` job gathers what it needs   delivered  its result is on disk, for an `accept` job to judge
 *   closed     judged, revoked or expired, as 'reason' says
 *
 * The incident is `queued` until a worker claims it, and `repairing` from then on. A trigger closes the assignment at
 * any other change of the incident's state. So a result is acted on in the transaction that ends its assignment, and a
 * crash before that repeats only the judging. The token works in the first three states. Call all but remote_sweep()
 * inside a transaction. */
#pragma once

#include "incident/core/engine.h"

/* Why this incident's race must run on this host, or NULL. */
const char *remote_obstacle(const IncidentTxn *txn);

/* Offers a queued incident's next race, for 'lifetime_usec', and closes any earlier offer. Returns the assignment. */
int64_t remote_open(IncidentTxn *txn, uint64_t lifetime_usec);

/* Whether a worker has claimed the queued incident's assignment, and waits for the race to begin. */
bool remote_is_claimed(const IncidentTxn *txn);

/* Gives that worker the `race` job that the turn asked for, with 'lifetime_usec' from now. The turn starts no job. */
void remote_begin(IncidentTxn *txn, uint64_t lifetime_usec);

/* What `darnd --worker` reads: {"url", "assignment", "project", "token", "ca"?}. Each call makes a new token, and
 * voids the one before. 'url' is darnd's as a node sees it; "ca" is PEM text, which the `nomad` job adds.
 * NULL unless the assignment is `open`. The caller owns it. */
json_t *remote_payload(Db *db, int64_t assignment, const char *url);

/* Closes an assignment, unless its result has arrived; says whether it did. Its worker stops at its next call, and the
 * incident's next turn finds the race interrupted. */
bool remote_revoke(Db *db, int64_t assignment, const char *reason);

/* The turn of a `repairing` incident: starts the job that its assignment needs. 'done' gets the end of the race, as
 * from a `race` job. False if the race has no assignment that is still alive. */
bool remote_plan(IncidentTxn *txn, void (*done)(IncidentTxn *txn, const JobEnd *end));

/* Removes the files of closed assignments. */
void remote_sweep(const Engine *engine);
