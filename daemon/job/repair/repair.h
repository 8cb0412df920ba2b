/* The steps of a repair, from a commit to ranked candidates, for darnd, for a worker and for `darn fix`. */
#pragma once

#include "stages/common/repair_history.h"
#include "stages/race/repair_result.h"

typedef struct RepairOptions {
    RepairHistory history;
    const json_t *rejected; /* Digests not to offer. May be NULL. */
    /* Nobody saw the check fail, so a pass on the warm base stands, and a failure is confirmed cold. */
    bool expect_green;
    /* May be NULL. A patch to judge in place of the race, as for submitted_judge(). With "is_change" it is judged also
     * if the check passes without it. */
    const json_t *submission;
} RepairOptions;

/* Fills 'result', and sends {"event": "stage", "name"} on entering prepare, reproduce, sandbox and verify. What goes
 * wrong on the way is REPAIR_INFRA; the only error is -EINTR. */
int repair_run(const WorkspaceSpec *spec, const RepairOptions *options, RepairResult *result, Error *err);

/* Makes 'result' that of a repair which could not be done. */
void repair_give_up(RepairResult *result, const char *reason);

/* The incident among the history's 'base_failures' that has this fingerprint, and whose commit the tested one contains
 * with no green commit after it; or 0. */
int64_t repair_group_find(const WorkspaceSpec *spec, const RepairHistory *history, const char *fingerprint);
/* Makes the outcome REPAIR_GROUPED. */
void repair_group(RepairResult *result, int64_t group, const ObjectId *base_tip);
