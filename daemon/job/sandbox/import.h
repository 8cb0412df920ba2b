/* A commit that darnd exported, prepared by a job of the person's own. */
#pragma once

#include "job/job.h"
#include "stages/prepare/workspace.h"

/* Starts zeroed. */
typedef struct Import {
    Project *project;
    Handover handover;
    Checkout checkout;
    Repo *repo;
    Workspace *workspace;
} Import;

/* The spec is job_shell()'s, and may have the keys that policy_options_apply() reads. The commit is copied into a new
 * repository in 'folder'. Release the import also after a failure. */
int import_prepare(const Job *job, const char *folder, Import *import, Error *err);
void import_release(Import *import);
