/* Storing and listing the patches that people and agents hand in. incident/lifecycle/submission_verify.h gives each its
 * verdict. */
#pragma once

#include "incident/core/engine.h"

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

/* The next two run inside the caller's transaction. */

/* Whether that patch was submitted before, and needs no new try: only one that could not be judged does. */
bool submission_stands(Db *db, const char *key, int64_t *ret_id);
/* -EALREADY if the incident takes no more, -EBUSY if the queue is full. */
int submission_store(Engine *engine, const Submission *submission, int64_t *ret_id, Error *err);

/* {"id", "incident", "candidate", "profile", "person", "title", "state", "verdict", "reason"}, and an incident's list
 * of them. The caller owns both. */
json_t *submission_view(Db *db, int64_t id);
json_t *submissions_view(Db *db, int64_t incident);
