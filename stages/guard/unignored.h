/* Files that the failing commit's rules ignore, and without which a fixer's patch would not be whole. */
#pragma once

#include "stages/guard/flags/flags.h"
#include "stages/prepare/fork.h"

/* Appends those of the fork's 'ignored' changes that the patch's own .gitignore files no longer ignore, and those that
 * are a file which it removes, under another path. The latter are doubted. It reads at most 100 files. */
int unignored_find(Fork *fork, const Patch *patch, const Strings *ignored, Strings *out, FlagSet *flag_set, Error *err);
