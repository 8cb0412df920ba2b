/* The steps of a repair, from a commit to ranked candidates, for the daemon and for `darn fix`. */
#pragma once

#include "git/patch.h"
#include "stages/prepare.h"

typedef struct RepairOptions {
    const json_t *rejected; /* Digests not to offer. May be NULL. */
    const json_t *memory;   /* See stages/memory.h. May be NULL. */
    /* Nobody saw the check fail, so a pass on the warm base stands, and a failure is confirmed cold. */
    bool expect_green;
} RepairOptions;

/* Fills 'result' as job_repair() describes, also with "log" (the end of the failing check's output), "usage", "warm"
 * and what stages/memory.h lists. What goes wrong on the way is the outcome `infra`; the only error is
 * -EINTR. Adds the winner's files to 'out_winner', unless NULL. */
int repair_run(const WorkspaceSpec *spec, const RepairOptions *options, json_t *result, Patch *out_winner, Error *err);

/* Makes 'result' that of a repair which could not be done. */
void repair_give_up(json_t *result, const Error *cause);
