/* A step is one attempt at one stage. Its row is stored before its job starts.
 *
 *   applying  its job runs, or was lost         undoing  its undo runs, or was lost
 *   passed    it is live                        undone   the target is as it was
 *   failed    its gate failed; it awaits undo   stuck    the undo failed; a person must look
 *   covered   replaced by a later step on the target, and not to come back: that one's undo takes it along
 *   left      stuck when its incident was retried, or applying in a backup that was restored, and no longer darn's to
 * undo
 *
 * A step that is applying, failed or undoing is its target's lease. One that waits for CI is applying, with no job. */
#pragma once

#include "incident/core/engine.h"

/* Asks for the job that enters ("stage") or undoes ("undo") a step, given as its row. Returns the spec. */
json_t *step_job(IncidentTxn *txn, const json_t *step, const char *job,
                 void (*done)(IncidentTxn *txn, const JobEnd *end));

/* What the stage changes for this incident, and so what is leased and held. The caller frees it. */
char *step_target(const IncidentTxn *txn, const json_t *stage);

/* The other incident that leases the target, or 0. */
int64_t step_lessee(const IncidentTxn *txn, const char *target);

/* The other incident that is undoing its stages and has one on the target, or 0. It may yet put a hold there. */
int64_t step_unwinder(const IncidentTxn *txn, const char *target);

/* The incident's latest step that is applying or undoing, as a row that the caller owns; NULL if none is. */
json_t *step_unfinished(const IncidentTxn *txn);

/* Whether such a step is to go on where it left off, rather than be undone. */
bool step_resumes(const IncidentTxn *txn, const json_t *step);

/* The covered steps directly beneath a step, latest first; with 'incident', also that one's passed steps among them.
 * The caller owns the array of rows. */
json_t *steps_beneath(Db *db, const json_t *step, int64_t incident);

/* A step that deploys a tree covers its incident's earlier ones there, so that one undo takes back them all. */
void step_pass(Db *db, const json_t *step, const char *reason);

/* A NULL reason keeps the old one. */
void step_set_state(Db *db, const json_t *step, const char *state, const char *reason);

/* The names of the stages where the incident's steps are live, as in "dev, staging". The caller frees it. */
char *steps_live(const IncidentTxn *txn);
