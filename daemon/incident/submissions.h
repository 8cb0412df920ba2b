/* Patches that people and agents hand in. Each becomes a candidate of its incident, through a job of its own.
 *
 * A submission is pending until it has been judged in its incident's current race, so a crash needs no recovery, and a
 * new race judges it again on the new base. That happens while the incident waits, or else while it is `judging`:
 * queued or repairing for the sake of its submissions alone. An incident that a submission opened never races the
 * fixers. */
#pragma once

#include "incident/engine.h"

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

/* Takes the turn of a queued or repairing incident. False if that is the race's. */
bool submissions_plan(Turn *turn);
/* After a turn that left the incident waiting: judges one beside the fix, which stays as it is. */
void submissions_plan_aside(Turn *turn);
/* Makes the incident `judging`, if any is pending, in place of ending `unfixed`. */
bool submissions_take_over(Turn *turn);
