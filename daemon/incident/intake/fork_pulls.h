/* A pull from a fork is a stranger's code. darn runs it only once a writer has asked, and only the commit that the
 * writer saw. Call these inside a transaction. Each returns NULL, or a refusal that the caller frees. */
#pragma once

#include "job/forge/triage.h"
#include "store/db.h"

/* Notes the head of the finding's pull, if that is a fork's, and a writer's request for it. 'named' is what followed
 * `/darn fix`, or "". Refuses a request that may be for another commit. */
char *fork_pull_note(Db *db, const Project *project, const EventFinding *finding, const char *named);

/* Refuses the finding's commit if it is a fork's that no writer has asked for. */
char *fork_pull_refusal(Db *db, const Project *project, const EventFinding *finding);
