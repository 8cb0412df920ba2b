/* The one judge of a patch, for the race, for stale candidates and for the dev check. */
#pragma once

#include "git/patch.h"
#include "stages/tools/recording.h"
#include "stages/verify/verdict.h"

/* Runs the checks in a fork of the workspace, on any commit: its own, that plus a patch, or an ancestor. Output is
 * reported under 'part'. A failed check is a result; a failed sandbox is an error. Safe from several threads at once.
 */
int verify_commit(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Error *err);

/* The same, also filling 'ret_evidence' unless it is NULL. Release that also after a failure. */
int verify_observe(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                   Evidence *ret_evidence, Error *err);

/* Runs the control of the workspace's GitState, and keeps its result there. */
int verify_control(const Workspace *workspace, const char *part, Verification *ret_verification, Error *err);

/* One of several verifications that run side by side. */
typedef struct Rerun {
    const Workspace *workspace;
    const ObjectId *commit; /* NULL for verify_control(). */
    const char *part;
    Recording **ret_recording; /* If set, it is checks_record(). */
    Verification verification;
    Error err; /* Its code is the call's result. */
} Rerun;

void verify_together(Rerun *reruns, size_t count);
