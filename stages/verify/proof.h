/* Checks whose verdict depends on what is committed. A patch must not pass merely because darn committed something,
 * and a check that generates files and then demands an empty diff must be mendable beside uncommitted work. */
#pragma once

#include "stages/prepare/placement.h"
#include "stages/verify/verify.h"

/* Runs the control of the workspace's GitState, and keeps its result there. */
int proof_control(const Workspace *workspace, const char *part, Verification *ret_verification, Error *err);

/* For a patch whose verification failed as it is usually placed. If all that stands in its way is that the check
 * refuses uncommitted changes, replaces the verification and the evidence by those of a run that passed. */
int proof_reconsider(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *verification,
                     Evidence *evidence, Error *err);

/* The reverse, for a patch that passed as a commit in a clean checkout, where it will be left uncommitted. If a check
 * of changed files then finds fault with it, sets the evidence's 'until_committed'. */
int proof_uncommitted(const Workspace *workspace, const ObjectId *commit, const char *part, Evidence *evidence,
                      Error *err);
