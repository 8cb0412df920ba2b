/* Verification for promotion: the same judge as in the race, on a state that the race did not see. */
#pragma once

#include "stages/verify/verify.h"

typedef struct Recheck {
    Project *project; /* With its recipe resolved. */
    Workspace *workspace;
} Recheck;

/* Prepares spec->commit. The recipe comes from the default branch as last fetched; 'check', unless NULL, replaces its
 * checks. The spec's members must outlive it. */
int recheck_open(const WorkspaceSpec *spec, const char *check, Recheck *ret_recheck, Error *err);
/* Prepares the same commit again from nothing, with no warm base. */
int recheck_go_cold(const WorkspaceSpec *spec, Recheck *recheck, Error *err);
void recheck_release(Recheck *recheck);
