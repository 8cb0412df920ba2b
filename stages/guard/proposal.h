/* What a fixer changed in its fork, read out as a patch of what git would store. Every 'before' comes from the
 * repository. */
#pragma once

#include "git/patch.h"
#include "stages/guard/flags/flags.h"
#include "stages/prepare/fork.h"

/* Starts zeroed. */
typedef struct Proposal {
    Patch patch;
    /* In a checkout with rules of its own for line ends, the same without them, as a clone would have those files. */
    Patch as_written;
    /* New files that the failing check makes too: most likely the litter of a build, but perhaps the fix. */
    Patch litter;
    bool littered;    /* There were some, even if too many or too large to be in 'litter'. */
    Strings oversize; /* Files too large to read. */
    char *refusal;    /* Why 'patch' is not the whole change, apart from those; or NULL. */
    Strings dropped;  /* Changed files that are not in 'patch', apart from ignored ones, caches and installed ones. */
    FlagSet raised;   /* Where it is not plain what the fixer meant to be part of it. */
} Proposal;

/* Reads at most 2,000 files, 32 MiB each and 128 MiB in all. Leaves out what git ignores, new caches and installed
 * packages, and what `setup` alone changed. 'check_writes' is sorted. Release the result also after a failure. */
int proposal_collect(Fork *fork, const Strings *check_writes, Proposal *ret_proposal, Error *err);
void proposal_release(Proposal *proposal);

/* Adds copies of the files that 'keep' accepts; with NULL, of all. */
typedef bool (*PatchFilter)(const void *userdata, const PatchFile *file);
void patch_select(const Patch *patch, PatchFilter keep, const void *userdata, Patch *out);
/* The paths, for people to read. The caller owns the array. */
json_t *patch_paths_json(const Patch *patch);
