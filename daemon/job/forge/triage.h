/* The jobs that read a project's forge. They gather facts; the daemon decides.
 *
 * A FINDING is what is true now of the thing that an EVENT is about. Every key may be absent.
 *   "ignored"    why nothing follows, except from "pull"
 *   "pull"       the PULL of forge/forge.h, without "body"
 *   "ref", "sha" where an incident would be
 *   "ci"         {"state" as in forge/forge.h, "complete", "first" (the earliest job's time), "merged"?, "jobs": those
 *                that did not pass, as in store/incident.h, some with "log"}
 *   "can_write", "asked"   whether the person who commented or put on the label may write, and when they did it
 *   "issue"      the ISSUE, with "labelling": the id of the request to work on it
 * A TROUBLE is {"error", "passes": whether waiting or a new token may help, "wait"?: usec, for a rate limit}. */
#pragma once

#include "config/project.h"
#include "forge/forge.h"
#include "git/repo.h"
#include "hooks/event.h"
#include "job/job.h"

/* A FINDING, as the daemon reads it. The members borrow from the JSON, and what is absent is NULL, 0 or false. */
typedef struct EventFinding {
    const char *ignored;
    const char *ref, *sha; /* "" if absent. */
    Pull pull;
    const json_t *issue;
    bool has_ci;
    struct {
        ForgeCiState state;
        int64_t first;
        const char *merged;
        const json_t *jobs;
    } ci;
    bool has_request, can_write;
    int64_t asked;
} EventFinding;

EventFinding event_finding_read(const json_t *json);

/* Spec: {"project", "events": [{"id", "event"}], "logged": [ids of jobs whose logs darn has]}
 * Result: {"findings": [a FINDING or TROUBLE with "id"]}, in order. It stops at a trouble that passes. */
int job_triage(const Job *job, json_t *result, Error *err);

/* Spec: {"project", "cursor"?}. Result: {"events": [EVENT with "polled": true], "cursor"}, or a TROUBLE. */
int job_forge_poll(const Job *job, json_t *result, Error *err);

/* What the files of these jobs share. Each event was stored before the job began, so 'answers' are recent enough. */
typedef struct Lookup {
    const json_t *spec;
    const Project *project;
    Forge *forge;
    Repo *repo;
    json_t *answers;
} Lookup;

/* Release it also after a failure. */
int lookup_open(const Job *job, Lookup *ret_lookup, Error *err);
void lookup_release(Lookup *lookup);
/* The caller owns the TROUBLE. */
json_t *lookup_trouble(const Lookup *lookup, int code, const Error *err);
/* Fetches the full ref, once. */
int lookup_tip(Lookup *lookup, const char *ref, ObjectId *ret_tip, Error *err);
/* Adds "ci" to a FINDING that has "sha". */
int lookup_ci(Lookup *lookup, const InboxEvent *event, json_t *finding, Error *err);

/* Which of CI's failed jobs darn can work on. This asks nobody and does not block. */

/* Gives a JOB of forge/forge.h or of an EVENT its "check" or "skip", as in store/incident.h. With a NULL
 * project, `ci_job` has no say. */
void ci_job_classify(json_t *job, const Project *project);
