/* What an incident knows of its forge. These are members of Incident.row, and null where they do not apply:
 *   "pull"    a PULL of forge/forge.h without "body", as last seen, so its "head_sha" and "state" may have moved on.
 *             The incident's 'ref' is the pull's branch, or for a fork its "fetch_ref"; 'sha' is the head that failed.
 *             A project without `forge:` knows only "number" and "origin".
 *   "merged"  the commit of the base branch that CI merged with 'sha'. The repair tests that merge, but its candidates
 *             are always commits on the pull's head, each of which gives the verified tree when merged.
 *   "jobs"    the JOBs of forge/forge.h that failed, each with "check" (the name of the one that it maps to), or with
 *             "skip" (a sentence on why darn leaves it alone), or neither
 *   "issue"   {"number", "url", "title"}, if a label on it opened the incident
 *   "parent"  the incident that made the commit 'sha'
 *   "group"   the incident of the base branch that has the same failure. This one then ended `superseded`.
 * The columns "pull_number" and "issue_number" are for queries. Call all of this inside a transaction. */
#pragma once

#include "incident/engine.h"

/* NULL if it has none. */
static inline const json_t *incident_pull(const Incident *incident) {
    const json_t *pull = json_object_get(incident->row, "pull");
    return json_is_object(pull) ? pull : NULL;
}
