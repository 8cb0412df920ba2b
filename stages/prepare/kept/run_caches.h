/* Download and compiler caches that pass from one sandbox to another. They are keyed by content, so a run with them
 * proves as much as one without. config/kept_caches.sh lists them. Whatever fails here costs only time. */
#pragma once

#include "stages/prepare/workspace.h"

/* Below this, a run has left nothing that is worth the copying. */
#define CACHES_WORTHWHILE_USEC (2 * USEC_PER_SEC)

/* Appends the caches that were written in the fork since that time. None for an untrusted commit. The fork must hold no
 * fixer's work. */
void caches_list(Fork *source, uint64_t since_usec, Strings *out);
/* Gives them to the sandbox 'target', in place. 'is_set_up' says that `setup` has run there. */
void caches_give(Fork *source, const Strings *caches, const char *target, bool is_set_up);

/* Gives a fork in which `setup` is about to run what the workspace's own has downloaded. Safe from threads. */
void caches_lend(const Workspace *workspace, Fork *fork);
