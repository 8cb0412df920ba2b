/* Keeps a lockfile whole, and in step with its manifests, when a change is cut up or moved to another commit. */
#pragma once

#include "git/hunks.h"

/* Numbers the hunks' groups from 0, and returns how many there are. A lockfile's hunks are one group with those that
 * change requirements in its manifests; every other hunk is alone. */
size_t locked_group(const Hunks *hunks, size_t *ret_groups);

/* Everything is borrowed. */
typedef struct Carry {
    Repo *repo;
    const ObjectId *from; /* The commit that the patch was made for. */
    const ObjectId *onto;
    const Patch *laid; /* What has been done to 'onto' already. May be NULL. */
} Carry;

/* Merges as many of the patch's files as merge cleanly, and appends the paths of the others. A lockfile is never merged
 * by lines: it and its manifests' requirements change together, and only if neither differs from what 'from' has. */
int locked_carry(const Carry *carry, const Patch *patch, Patch *ret_patch, Strings *out_conflicts, Error *err);
