/* Coding agents obey files such as AGENTS.md. Those come from the default branch, and never from the ref under repair.
 */
#pragma once

#include "stages/prepare/fork.h"

/* Removes every such file in the fork's project, and writes the default branch's: at most 500, of 1 MiB each. A link
 * among them is followed on that branch. `darn fix` has no default branch, and takes the person's own tracked files. */
int instructions_swap(Fork *fork, Error *err);

/* Makes them those of the fork's own commit again, whatever was done to them meanwhile. */
int instructions_restore(Fork *fork, Error *err);
