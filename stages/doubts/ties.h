/* Which hunks belong together. A check that passes without a hunk may just not reach it: half of a rename, or a lock
 * without its release, would be a worse patch than the author's. */
#pragma once

#include "git/hunks.h"

/* Gives each hunk the number of its group, from 0, and returns the number of groups. */
size_t ties_group(const Hunks *hunks, size_t *ret_groups);

/* Whether a hunk that is not kept follows a kept one, which removed or renamed a definition or a file that it used, or
 * added a file that it lists for the build. */
bool ties_strand(const Hunks *hunks, const bool *keep);
