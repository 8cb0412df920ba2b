/* Where a commit comes from, which decides how far it is trusted. */
#pragma once

#include "stages/prepare/prepare.h"

typedef enum Origin {
    ORIGIN_UNTRUSTED,
    ORIGIN_TRUSTED, /* A checkout, or a branch of the remote. */
    ORIGIN_DEFAULT, /* The remote's default branch. */
} Origin;

/* A signal's word is not taken: the branch, as last fetched, must hold the commit. The project's "merge",
 * {"commit", "head"}, names one that darn made of 'head' and a commit of a branch, which is trusted as 'head' is.
 * On a worker, whose mirror serves several jobs, its "origin", {"commit", "level"}, is what darnd found. */
Origin origin_of(const WorkspaceSpec *spec);

/* Whether 'commit' is in the history of 'tip'; false if that cannot be told. */
bool history_holds(Repo *repo, const ObjectId *tip, const ObjectId *commit);
