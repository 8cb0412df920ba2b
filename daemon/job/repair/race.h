/* The repair of an incident: what comes before and after repair_run() in darnd's mirror, wherever the repair runs. */
#pragma once

#include "job/job.h"
#include "job/repair/repair.h"

/* Spec: {"incident": id, "ref", "sha", "checkout"?: a path ('sha' is then a snapshot of it that the mirror has),
 *   "merged"? (merged.h), "subject" (promote.h), "memory": a RepairHistory, and RepairOptions' other members}
 * The result is a RepairResult. A candidate's commit is 'sha' plus its patch, and is pinned in the mirror. */
int job_race(const Job *job, json_t *result, Error *err);

/* warm.c */
int job_warm(const Job *job, json_t *result, Error *err);

/* The spec's history, with 'last_green' chosen from its 'greens'. */
RepairHistory race_history(Repo *repo, const Job *job);

/* Starts zeroed. What a race works on. */
typedef struct RacePlace {
    WorkspaceSpec spec;
    ObjectId trusted; /* The default branch's tip. */
    Project *project; /* The spec's, with its recipe resolved. */
} RacePlace;

/* Fetches what the job's spec names. 'checkout' may be NULL. Release the place also after a failure. */
int race_locate(Repo *repo, const Job *job, const Checkout *checkout, RacePlace *ret_place, Error *err);
void race_place_release(RacePlace *place);

/* Moves candidates for the commit 'tested' onto the incident's own, and keeps them for as long as the incident. */
int race_keep_candidates(Repo *repo, const Job *job, const ObjectId *tested, RepairResult *result, Error *err);

/* Sets the result's 'origin' and 'measure', and keeps the failing commit. */
void race_complete(Repo *repo, const Job *job, RepairResult *result);
