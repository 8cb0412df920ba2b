/* What an incident knows of its forge. These are members of Incident.row, and null where they do not apply:
 *   "pull"    a PULL of forge/forge.h without "body", as last seen, so its "head_sha" and "state" may have moved on.
 *             The incident's 'ref' is the pull's branch, or for a fork its "fetch_ref"; 'sha' is the head that failed.
 *             A project without `forge:` knows little more than "number" and "origin".
 *   "merged"  the commit of the base branch that CI merged with 'sha'. The repair tests that merge, but its candidates
 *             are always commits on the pull's head, each of which gives the verified tree when merged.
 *   "jobs"    the JOBs of forge/forge.h that failed, each with "check" (the name of the one that it maps to), or with
 *             "skip" (a sentence on why darn leaves it alone), or neither; and with "excerpt", if its log was read
 *   "issue"   {"number", "url", "title"}, if a label on it opened the incident
 *   "parent"  the incident that made the commit 'sha'
 *   "group"   the incident of the base branch that has the same failure. This one then ended `superseded`.
 * The columns "pull_number" and "issue_number" are for queries. Call all of this inside a transaction. */
#pragma once

#include "incident/core/engine.h"

/* Starts a query with the table chain(id): the incident ?1, and all that are linked to it by "parent". */
#define SQL_CHAIN                                                                                                      \
    "WITH RECURSIVE chain(id) AS (SELECT ?1 UNION SELECT parent FROM incidents JOIN chain USING (id)"                  \
    " WHERE parent IS NOT NULL UNION SELECT i.id FROM incidents i JOIN chain ON i.parent = chain.id) "

/* NULL if it has none. */
static inline const json_t *incident_pull(const Incident *incident) {
    const json_t *pull = json_object_get(incident->row, "pull");
    return json_is_object(pull) ? pull : NULL;
}

/* Stores what is now known of a pull in its incidents, also in one that its branch 'ref' had before it was opened.
 * Gives an incident that this has ended, or 0. */
int64_t pull_note(Engine *engine, const char *project, const json_t *pull, const char *ref);

/* For an open incident with nothing to undo. Ends it if its pull has closed, or has a newer head that no stage of its
 * own can have made. */
bool pull_supersedes(IncidentTxn *txn);

/* Why a queued incident lets another go first, which the caller frees; or NULL. */
char *pull_awaits(const IncidentTxn *txn);

/* Adds to a repair's memory what is known of the pull's base: "base_ref", "base_failures", and "elsewhere",
 * the fingerprints of recent failures on other refs. */
void pull_recall_base(const IncidentTxn *txn, json_t *memory);

/* How many incidents have come of the failure that this one, or its first ancestor, began with. */
int64_t pull_chain_length(Db *db, int64_t incident);
