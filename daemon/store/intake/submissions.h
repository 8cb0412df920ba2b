/* The patches that people and agents hand in. */
#pragma once

#include "store/incident.h"

/* Everything is borrowed. */
typedef struct Submission {
    const char *project;
    int64_t incident;       /* 0 opens one, */
    const char *ref, *base; /* for this branch and commit. */
    const char *profile;    /* May be NULL. */
    const char *person, *title;
    const char *key; /* Equal for duplicates. */
    const json_t *files;
} Submission;

/* Whether that patch was submitted before, and needs no new try: only one that could not be verified does. */
bool submission_stands(Db *db, const char *key, int64_t *ret_id);
/* Its candidate is named 'prefix' and the id that this returns. */
int64_t submission_insert(Db *db, const Submission *submission, int64_t incident, const char *prefix);
/* Makes it pending. Returns its candidate's name, which the caller frees. */
char *submission_requeue(Db *db, int64_t id);
/* 0 if there is no such submission. */
int64_t submission_incident(Db *db, int64_t id);

/* A submission that has been stored. The caller releases each that a call returns. Where there is none, its 'id' is 0.
 */
typedef struct StoredSubmission {
    int64_t id;
    const char *name;    /* Its candidate's. */
    const char *profile; /* May be NULL. */
    int64_t tries;       /* Jobs started since its last verdict. */
    const char *verdict, *reason;

    json_t *row; /* Owns the above. */
} StoredSubmission;

DEFINE_ROW_RELEASE(stored_submission_release, StoredSubmission)
/* The next that has no verdict in the incident's last race. One whose job has started stays first. */
StoredSubmission submission_pending(Db *db, const Incident *incident);
StoredSubmission submission_newest(Db *db, int64_t incident);
/* Counts a try. Returns {"name", "files"} for the job, which the caller owns. */
json_t *submission_try(Db *db, int64_t id);
/* Stores its verdict for the incident's last race, and notes it. It keeps the first 'digest' that is not NULL. */
void submission_set_verdict(Db *db, const Incident *incident, const StoredSubmission *submission, const char *verdict,
                            const char *reason, const char *digest);

int64_t submissions_count(Db *db, int64_t incident);
/* How many the person has made without a profile since then. */
int64_t submissions_by_person(Db *db, const char *person, uint64_t since_usec);

/* {"id", "incident", "candidate", "profile", "person", "title", "state", "verdict", "reason"}, and an incident's list
 * of them. The caller owns both. */
json_t *submission_view(Db *db, int64_t id);
json_t *submissions_view(Db *db, int64_t incident);
