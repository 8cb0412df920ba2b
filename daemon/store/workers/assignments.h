/* A race that runs on a worker is an assignment, and each assignment has one job in Nomad, its dispatch.
 *
 * The incident is `queued` until a worker claims the assignment, and `repairing` from then on. A trigger closes the
 * assignment at any other change of the incident's state. So a result is acted on in the transaction that ends its
 * assignment, and a crash before that repeats only the judging. Tokens and claims are stored as hashes. The caller owns
 * all JSON that is returned. */
#pragma once

#include "store/incident.h"

/* The token works in OPEN, CLAIMED and WORKING. */
typedef enum AssignmentState {
    ASSIGNMENT_CLOSED,    /* Judged, revoked or expired, as 'reason' says. */
    ASSIGNMENT_OPEN,      /* No worker has claimed it. */
    ASSIGNMENT_CLAIMED,   /* A `pack` job gathers what the worker needs. */
    ASSIGNMENT_WORKING,   /* The worker has its brief and commits. */
    ASSIGNMENT_DELIVERED, /* Its report is on disk, for an `accept` job to judge. */
} AssignmentState;

typedef enum DispatchState {
    DISPATCH_OVER,   /* The job runs no more, or never did. */
    DISPATCH_DUE,    /* Nomad does not have it. */
    DISPATCH_UNSURE, /* A dispatch was begun, and no answer is stored. */
    DISPATCH_TAKEN,  /* Nomad has it, and is asked now and then how it fares. */
} DispatchState;

typedef struct Assignment {
    int64_t id; /* 0 if there is none. */
    int64_t incident;
    int64_t race; /* 0 until the race begins. */
    AssignmentState state;
    const char *reason;
    uint64_t expires;
    int64_t attempt;      /* Counts the claims. */
    const char *claim;    /* That of this attempt; NULL before the first, and once a worker has given up. */
    const json_t *claims; /* Those of earlier attempts, which are fenced. */
    int64_t heard;        /* Counts this attempt's events. */
    int64_t losses;       /* Starts of darnd's own job for this state. */
    const json_t *brief;  /* The result of the `pack` job, or NULL. */

    DispatchState dispatch;
    const char *key;  /* Names the job in Nomad. */
    const char *news; /* What keeps the job from running, for people; or NULL. */
    int64_t tries;    /* Failures in a row to ask Nomad. */

    json_t *row;
} Assignment;

DEFINE_ROW_RELEASE(assignment_release, Assignment)
/* The incident's assignment that is not closed. */
Assignment assignment_alive(Db *db, int64_t incident);
/* The latest of one race, in any state. */
Assignment assignment_of_race(Db *db, int64_t incident, int64_t race);
/* That assignment, if the token works for it and it has not expired. */
Assignment assignment_of_token(Db *db, int64_t id, const char *token);

/* The changes of state, in their usual order. */

/* Closes any earlier one of the incident. Its dispatch is due at once. */
void assignment_open(Db *db, int64_t incident, uint64_t lifetime_usec);
/* Starts the next attempt, and fences the one before. 'haves' are the commits that the node has. */
void assignment_claim(Db *db, int64_t id, const char *claim, const char *node, const json_t *haves);
/* Gives the incident's claimed assignment the current race and its spec, and a new lifetime. */
void assignment_begin(Db *db, const Incident *incident, const json_t *spec, uint64_t lifetime_usec);
/* Counts the start of a `pack` or `accept` job, and returns {"spec", "haves"}. */
json_t *assignment_job_start(Db *db, int64_t id);
/* Makes it WORKING, unless the attempt that was packed for has been fenced since. */
void assignment_pack(Db *db, int64_t incident, int64_t attempt, const json_t *brief);
/* The worker has sent its first 'count' events. With a 'failure' it gives up, which fences its attempt. */
void assignment_hear(Db *db, int64_t id, int64_t count, const char *failure);
void assignment_deliver(Db *db, int64_t id);
/* Closes it, unless it is closed or delivered; says whether it did. Its worker stops at its next call. */
bool assignment_revoke(Db *db, int64_t id, const char *reason);

/* {"count", "news"?}: how many are not closed, and what holds up one of them. */
json_t *assignments_summary(Db *db);
/* ["ID.ATTEMPT"] of those that are not closed. */
json_t *assignments_attempts(Db *db);
/* {"node", "job", "trouble"}, each of which may be null, for the latest race; NULL unless that went to a worker. */
json_t *assignment_view(Db *db, const Incident *incident);

/* When the first dispatch is due, or 0 if all are over. */
uint64_t dispatches_next_due(Db *db);
/* Those that are due by then, as rows for assignment_from_row(). */
json_t *dispatches_due(Db *db, uint64_t by_usec);
/* Takes over the row. */
Assignment assignment_from_row(json_t *row);
/* Makes all due, and forgets their failures. */
void dispatches_retry_all(Db *db);

/* Makes it UNSURE, and gives its assignment a new token in place of the old. Returns {"project"}, or NULL and leaves
 * the token if the assignment is no longer open. */
json_t *dispatch_begin(Db *db, int64_t id, const char *token);
/* Makes it DUE again. */
void dispatch_repeat(Db *db, int64_t id);
/* Makes it TAKEN. 'job' is Nomad's id. */
void dispatch_confirm(Db *db, int64_t id, const char *job, const char *news, uint64_t due_usec);
/* Counts a failure to ask Nomad. */
void dispatch_postpone(Db *db, int64_t id, const char *news, uint64_t due_usec);
/* Makes it OVER. If its assignment still waited for a result, that is revoked and the dispatch is lost. */
void dispatch_end(Db *db, int64_t id, const char *job, const char *reason);

/* A lost dispatch gave no result. It counts against its incident until that starts over. */
void dispatch_lose(Db *db, int64_t id);
/* [{"reason"}], latest first. */
json_t *dispatches_lost(Db *db, int64_t incident);
