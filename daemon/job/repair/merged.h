/* Testing a pull merged with its base, while the fix that lands is a commit on the pull alone. The spec's "merged"
 * names the base's commit. Without it, each of these leaves things as they are. */
#pragma once

#include "base/json.h"
#include "git/repo.h"
#include "job/job.h"
#include "stages/promote/stage.h"

/* What to test in place of 'commit'. PATCH_CONFLICT if it does not merge. */
int merged_commit(Repo *repo, const Job *job, const ObjectId *commit, ObjectId *ret_tested, Error *err);

/* The same for the commit that a workspace is prepared from, with a note in 'project' for origin_of(). One that does
 * not merge is tested alone. */
int merged_enter(Repo *repo, const Job *job, Project **project, ObjectId *commit, Error *err);

/* Moves a repair's candidates from the merge 'tested' onto 'head'. One that would then give another merge has failed.
 */
int merged_carry(Repo *repo, const Job *job, const ObjectId *tested, const ObjectId *head, json_t *result, Error *err);

/* For a stage that deploys the pull's own tree, which only passed merged: fails the stage unless it passes alone too.
 */
int merged_verify_alone(const Job *job, const StageRun *run, StageResult *result, Error *err);
