/* Cuts a change down to the parts that the checks need, in at most 40 runs that start within ten minutes. */
#pragma once

#include "stages/verify/shrink_patch.h"

/* shrink_run() within those limits, for parts of any kind. */
int parts_cut(const PatchShrink *shrink, Shrink search, bool *keep, Shrunk *ret_shrunk, Error *err);

/* Replaces a patch that passes with a subset of its hunks that passes. A lockfile stays whole, and with its manifests'
 * requirements. What no check needs may still be needed, so the result is never an unflagged fix. */
int patch_cut(const PatchShrink *shrink, Patch *patch, Shrunk *ret_shrunk, Error *err);
