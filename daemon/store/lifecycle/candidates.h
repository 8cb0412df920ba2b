/* The candidates of an incident's last race, and the patches that people have rejected. */
#pragma once

#include "store/incident.h"

/* A candidate without its patch. The caller releases each that a call returns. Where there is none, its 'id' is 0. */
typedef struct StoredCandidate {
    int64_t id;
    const char *fixer, *verdict, *reason;
    json_t *flags, *files;
    const json_t *makers; /* As in stages/race/fixer_plan.h; NULL where darnd has no record of them. */
    const json_t *left;   /* NULL unless it is a partial fix. It and 'lead' are as in stages/guard/candidate.h. */
    const char *lead;
    const char *digest; /* NULL without a patch. */
    const char *base;
    const char *head;  /* 'base' plus the patch; NULL unless it was verified. */
    const char *spent; /* Why it may not be promoted again, or NULL. */

    json_t *row; /* Owns the above. */
} StoredCandidate;

DEFINE_ROW_RELEASE(stored_candidate_release, StoredCandidate)

/* Stores the "candidates" of a repair job's result. */
void candidates_store(Db *db, const Incident *incident, const json_t *result);
/* The same for the one candidate of the submission 'name', in place of an earlier try that ended in an error. It ranks
 * behind all that passed before it, so it never displaces the incident's fix. */
void candidates_append(Db *db, const Incident *incident, const char *name, const json_t *result);
/* Replaces the current candidate with a gate job's verified rebase of it. */
void candidate_rebase(Db *db, const Incident *incident, const json_t *rebased);
/* The current candidate, and any with the same patch, may not be promoted again. Its approvals become void. */
void candidate_spend(Db *db, const Incident *incident, const char *reason);

StoredCandidate candidate_current(Db *db, const Incident *incident);
StoredCandidate candidate_named(Db *db, const Incident *incident, const char *fixer);
/* The best that passed, is not spent and was never rejected. */
StoredCandidate candidate_best(Db *db, const Incident *incident);

/* The caller frees these two. */

/* Those that have a patch, as in "lint (passed), model (failed)"; NULL if none has. */
char *candidates_with_patch(Db *db, const Incident *incident);
/* "changes-tests, executable", or "". */
char *candidate_flag_names(const StoredCandidate *candidate);

/* Rejects the current candidate's patch for all of the project's incidents. */
void candidate_reject(Db *db, const Incident *incident);
bool candidate_was_rejected(Db *db, const char *project, const StoredCandidate *candidate);
/* The digests of the project's rejected patches, for a job to refuse. The caller owns the array. */
json_t *candidates_rejected(Db *db, const char *project);
