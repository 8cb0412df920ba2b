/* Telling a pull's own failure from one that it only has from its base branch. */
#pragma once

#include "stages/prepare.h"

/* The incident among the memory's "base_failures" that has this fingerprint, and whose commit the tested one contains
 * with no green commit after it; or 0. */
int64_t grouping_find(const WorkspaceSpec *spec, const json_t *memory, const char *fingerprint);
