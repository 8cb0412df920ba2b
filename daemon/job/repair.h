/* The steps of a repair, from a commit to ranked candidates, for the daemon and for `darn fix`. */
#pragma once

#include "git/patch.h"
#include "stages/prepare.h"

/* Fills 'result' as job_repair() describes, also with "log", the end of the failing check's output. What goes wrong on
 * the way is the outcome `infra`; the only error is -EINTR. Adds the winner's files to 'out_winner', unless NULL. */
int repair_run(const WorkspaceSpec *spec, const json_t *rejected, json_t *result, Patch *out_winner, Error *err);

/* Makes 'result' that of a repair which could not be done. */
void repair_give_up(json_t *result, const Error *cause);
