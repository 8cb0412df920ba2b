/* Opening an incident, finding the one that a signal is about, and storing what its forge says of it. Each search gives
 * an incident's id, or 0.
 *
 * These columns of an incident come from the forge, and are null where they do not apply:
 *   "pull"    a PULL of forge/forge.h without "body", as last seen, so its "head_sha" and "state" may have moved on.
 *             The incident's 'ref' is the pull's branch, or for a fork its "fetch_ref"; 'sha' is the head that failed.
 *             A project without `forge:` knows little more than "number" and "origin".
 *   "merged"  the commit of the base branch that CI merged with 'sha'. The repair tests that merge, but its candidates
 *             are always commits on the pull's head, each of which gives the verified tree when merged.
 *   "jobs"    the JOBs of forge/forge.h that failed, each with "check" (the name of the one that it maps to), or with
 *             "skip" (a sentence on why darn leaves it alone), or neither; and with "excerpt", if its log was read
 *   "issue"   {"number", "url", "title"}, if a label on it opened the incident
 *   "parent"  the incident that made the commit 'sha'
 *   "group"   the incident of the base branch that has the same failure. This one then ended `superseded`. */
#pragma once

#include "store/incident.h"

#define OPEN_INCIDENT_LIMIT 1000
/* Where an incident is while nobody knows whose commit it is. */
#define UNKNOWN_REF_PREFIX "refs/unknown/"

typedef struct NewIncident {
    const char *project, *ref, *sha, *source;
    PipelineKind pipeline;
    const char *identity; /* What a duplicate on the same ref would share. */
    const char *checkout; /* May be NULL. */
} NewIncident;

/* Queues it, and begins its history. -EBUSY, storing nothing, when OPEN_INCIDENT_LIMIT are open. */
int incident_create(Db *db, const NewIncident *fresh, int64_t *ret_id, Error *err);

int64_t incident_of_identity(Db *db, const char *project, const char *ref, const char *identity);
/* An unknown ref, on either side, matches any other. Checkouts and submitted changes do not count. */
int64_t incident_of_commit(Db *db, const char *project, const char *ref, const char *sha);
/* The one that this request to work on the issue led to. */
int64_t incident_of_labelling(Db *db, const char *project, int64_t issue, int64_t labelling);
/* The newest of a pull or an issue; the other number is 0. */
int64_t incident_of_thread(Db *db, const char *project, int64_t pull, int64_t issue);
/* Whether an incident has checked this tip of a branch, or is open and so keeps its fix fresh against it. */
bool incident_covers_tip(Db *db, const char *project, const char *ref, const char *sha);
/* [{"id", "ref"}] of the project's open incidents. The caller owns it. */
json_t *incidents_open_refs(Db *db, const char *project);

/* These write to the row, and not to a loaded Incident. Any JSON may be NULL, as may 'merged'. */
void incident_store_origin(Db *db, int64_t id, const json_t *pull, int64_t parent);
void incident_store_ref(Db *db, int64_t id, const char *ref, PipelineKind pipeline, const json_t *pull);
void incident_store_jobs(Db *db, int64_t id, const json_t *jobs);
void incident_store_issue(Db *db, int64_t id, const json_t *issue);
void incident_store_merged(Db *db, int64_t id, const char *merged);
