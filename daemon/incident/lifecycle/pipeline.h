/* Which promotion stages an incident has, which comes next, and the jobs that enter and undo them. */
#pragma once

#include "incident/core/engine.h"
#include "store/lifecycle/steps.h"

/* The options of each, in order; the caller owns the array. A fork's pull has only `push`: `pr` would bring its code
 * into a branch of ours. Any other ref that is neither a branch nor a watched checkout has none. A partial fix
 * has only those that put it in a pull request. */
json_t *pipeline_stages(const IncidentTxn *txn);

/* What the stage changes for this incident, and so what is leased and held. The caller frees it. */
char *pipeline_target(const IncidentTxn *txn, const json_t *stage);

/* Whether the candidate, as it is now, has passed the stage. */
bool pipeline_passed(const IncidentTxn *txn, const json_t *stage, const StoredCandidate *candidate);

/* The first stage that it has not passed, borrowed from the configuration; NULL if there is none. */
const json_t *pipeline_next(const IncidentTxn *txn, const StoredCandidate *candidate);

/* Asks for the job that enters ("stage") or undoes ("undo") a step. Returns the spec. */
json_t *step_job(IncidentTxn *txn, const Step *step, const char *job, JobDone done);

/* Whether an unfinished step that has no job is to go on where it left off, rather than be undone. */
bool step_resumes(const IncidentTxn *txn, const Step *step);
