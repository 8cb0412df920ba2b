/* Testing a pull merged with its base, while the fix that lands is a commit on the pull alone. The spec's "merged"
 * names the base's commit. Without it, each of these leaves things as they are. */
#pragma once

#include "job/job.h"
#include "stages/promote/stage.h"
#include "stages/race/repair_result.h"

/* What to test in place of 'commit'. PATCH_CONFLICT if it does not merge. */
int merged_commit(Repo *repo, const Job *job, const ObjectId *commit, ObjectId *ret_tested, Error *err);

/* The same for a workspace's commit, which also sets its 'merge'. One that does not merge is tested alone. */
int merged_enter(const Job *job, WorkspaceSpec *spec, Error *err);

/* Moves a repair's candidates from the merge 'tested' onto the spec's "sha". One that would then give another merge has
 * failed. */
int merged_carry(Repo *repo, const Job *job, const ObjectId *tested, RepairResult *result, Error *err);

/* For a stage that deploys the pull's own tree, which only passed merged: fails the stage unless it passes alone too.
 */
int merged_verify_alone(const Job *job, const StageRun *run, StageResult *result, Error *err);
