/* Verification for promotion: the same judge as in the race, on a state that the race did not see. */
#pragma once

#include "stages/verify/jobs.h"

typedef struct Recheck {
    Project *project; /* With its recipe resolved. */
    Project *mended;  /* For a partial fix, the same without the checks that it leaves red; else NULL. */
    JobSet *jobs;     /* NULL unless they are the checks. Then the workspace is that of the job that was mended. */
    Workspace *workspace;
} Recheck;

/* Prepares spec->commit. The recipe comes from the default branch as last fetched; 'check', unless NULL, replaces its
 * checks. The spec's members must outlive it. */
int recheck_open(const WorkspaceSpec *spec, const char *check, Recheck *ret_recheck, Error *err);
/* Prepares the same commit again from nothing, with no warm base. */
int recheck_go_cold(Recheck *recheck, Error *err);
/* verify_commit(), and if that passes, the other jobs. */
int recheck_prove(const Recheck *recheck, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Error *err);
void recheck_release(Recheck *recheck);
