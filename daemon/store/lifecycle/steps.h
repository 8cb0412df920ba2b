/* A step is one attempt at one stage. Its row is stored before its job starts.
 *
 * A step that is applying, failed or undoing is its target's lease. One that waits for CI is applying, with no job. */
#pragma once

#include "store/lifecycle/candidates.h"

typedef enum StepState {
    STEP_LEFT, /* No longer darn's to undo: stuck when its incident was retried, or applying in a restored backup. */
    STEP_APPLYING, /* Its job runs, or was lost. */
    STEP_PASSED,   /* It is live. */
    STEP_FAILED,   /* It awaits its undo. */
    STEP_UNDOING,  /* Its undo runs, or was lost. */
    STEP_UNDONE,   /* The target is as it was. */
    STEP_STUCK,    /* The undo failed, and a person must look. */
    STEP_COVERED,  /* A later step on the target replaced it for good, and that one's undo takes it along. */
} StepState;

/* Sets of states, to join with |. */
#define STEP_SET(state) (1U << (state))
#define STEP_ANY (~0U)
#define STEP_UNDOABLE (STEP_SET(STEP_APPLYING) | STEP_SET(STEP_PASSED) | STEP_SET(STEP_FAILED) | STEP_SET(STEP_UNDOING))

/* The caller releases each Step that a call returns. Where there is none, its 'id' is 0. */
typedef struct Step {
    int64_t id, incident, race;
    StepState state;
    const char *stage, *target;
    const json_t *options;                    /* The stage's, as they were when it was entered. */
    const char *fixer, *digest, *base, *head; /* Of its candidate, likewise. */
    const char *reason;                       /* How it ended, for people. */
    int64_t setbacks;                         /* Undos that must be repeated. */
    const char *doubt; /* After a restored backup: why the target may not be what the steps say. Else NULL. */

    json_t *row; /* Owns the above. */
} Step;

DEFINE_ROW_RELEASE(step_release, Step)
/* From a row that one of the calls below gave. */
Step step_from_row(const json_t *row);

/* Stores a step that is applying, for the stage that has these options. */
Step step_insert(Db *db, const Incident *incident, const StoredCandidate *candidate, const char *target,
                 const json_t *options);
/* For one that did not touch its target. */
void step_delete(Db *db, const Step *step);
/* A NULL reason keeps the old one. */
void step_set_state(Db *db, int64_t step, StepState state, const char *reason);
/* With 'covers', it replaces its incident's earlier steps of the stage, so that one undo takes them all back. */
void step_set_passed(Db *db, const Step *step, bool covers, const char *reason);
/* The covered steps directly beneath it are undone with it. */
void step_set_undone(Db *db, const Step *step);
void step_add_setback(Db *db, const Step *step);
void step_clear_doubt(Db *db, const Step *step);
/* Makes the incident's stuck steps live again, for another try at undoing them. */
void steps_unstick(Db *db, int64_t incident);

/* The incident's latest step that is applying or undoing. */
Step step_unfinished(Db *db, int64_t incident);
/* The incident's latest step that passed the stage on this target and is live. */
Step step_live_in(Db *db, int64_t incident, const char *stage, const char *target);
/* Its latest that is live or has failed, on a target where none of its steps is stuck. */
Step step_next_to_undo(Db *db, int64_t incident);

/* Whether the incident has a step in one of these states. */
bool steps_have(Db *db, int64_t incident, unsigned states);
/* Whether this fixer's patch is live anywhere from the incident's last race. */
bool steps_have_patch(Db *db, const Incident *incident, const char *fixer, const char *digest);
/* How many earlier steps of this stage, in the incident's last race, neither passed nor failed. */
int64_t steps_interrupted_before(Db *db, const Incident *incident, const Step *step);
/* The names of the stages where the incident's steps are live, as in "dev, staging". The caller frees it. */
char *steps_live(Db *db, int64_t incident);
/* "cannot undo STAGE: REASON" for each of its stuck steps, which the caller frees; NULL if there is none. */
char *steps_stuck(Db *db, int64_t incident);

/* These three give another incident than the one named, or 0. */

/* It leases the target. */
int64_t target_lessee(Db *db, const char *target, int64_t incident);
/* It is undoing its stages and has a step on the target, so it may yet put a hold there. */
int64_t target_unwinder(Db *db, const char *target, int64_t incident);
/* It has a later step on this one's target that is, or may be, live. */
int64_t step_successor(Db *db, const Step *step);

/* The rest give JSON, which the caller owns. */

/* The rows of all of the incident's steps, oldest first. */
json_t *steps_of(Db *db, int64_t incident);
/* The rows of the steps of this type that are applying in the project's open incidents, but for those being undone. */
json_t *steps_applying(Db *db, const char *project, const char *type);
/* The covered steps directly beneath a step, latest first; with 'incident', also that one's passed steps among them. */
json_t *steps_beneath(Db *db, const Step *step, int64_t incident);
/* The 'earlier' of a StageRun. */
json_t *steps_earlier(Db *db, const Step *step);
/* The same form, with only the latest live step of this one's type on its target. */
json_t *steps_live_of_type(Db *db, const Step *step);
/* The "pushed" and "live" of a StageRun's 'background'. */
json_t *step_background(Db *db, const Step *step);
