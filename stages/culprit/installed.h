/* A checkout's ignored files hold today's packages, which say nothing about a commit that asks for others. Such a
 * commit is judged in a workspace whose `setup` installs them from nothing. */
#pragma once

#include "stages/prepare/workspace.h"
#include "stages/verify/reproduce.h"

/* Starts as {.workspace = ..., .repo = ...}, which it borrows. For one thread. */
typedef struct Installed {
    const Workspace *workspace;
    Repo *repo;
    bool tried;
    Strings folders;    /* Those with packages, from the repository's top. */
    json_t *kinds;      /* Their rows among lockfiles.h's. */
    Workspace emptied;  /* Derived from it. */
    char obstacle[400]; /* Why other commits must make do with today's packages, or "". */
} Installed;

void installed_release(Installed *installed);

/* Returns 1 if the commit asks for other packages than the failing one, and the workspace brings the checkout's. */
int installed_differs(Installed *installed, const ObjectId *commit, Error *err);

/* The workspace for such a commit, made on the first call. NULL, with 'obstacle' set, if there can be none. */
const Workspace *installed_afresh(Installed *installed);
