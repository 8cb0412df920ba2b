/* Telling a pull's own failure from one that it only has from its base branch. */
#pragma once

#include "stages/verify/reproduce.h"

/* The incident among the memory's "base_failures" that has this fingerprint, and whose commit the tested one contains
 * with no green commit after it; or 0. */
int64_t grouping_find(const WorkspaceSpec *spec, const json_t *memory, const char *fingerprint);

/* Whether the default branch's tip has this failure too, though nothing reported that: its CI may have run before a
 * dependency changed. It costs a run of the checks, which is spent only on a fingerprint in the memory's "elsewhere".
 */
bool grouping_probe(const Workspace *workspace, const Failure *failure, const json_t *memory, ObjectId *ret_tip);
