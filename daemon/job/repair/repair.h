/* The steps of a repair, from a commit to ranked candidates, for the daemon and for `darn fix`. */
#pragma once

#include "config/project.h"
#include "git/patch.h"
#include "job/job.h"
#include "stages/race/race.h"

typedef struct RepairOptions {
    const json_t *rejected; /* Digests not to offer. May be NULL. */
    const json_t *memory;   /* See stages/common/repair_history.h. May be NULL. */
    /* Nobody saw the check fail, so a pass on the warm base stands, and a failure is confirmed cold. */
    bool expect_green;
    /* May be NULL. A patch to judge in place of the race, as for submitted_judge(). With "is_change" it is judged also
     * if the check passes without it. */
    const json_t *submission;
} RepairOptions;

/* Fills 'result' as job_repair() describes, also with "log" (the end of the failing check's output), "usage", "warm"
 * and what stages/common/repair_history.h lists. What goes wrong on the way is the outcome `infra`; the only error is
 * -EINTR. Adds the winner's files to 'out_winner', unless NULL. */
int repair_run(const WorkspaceSpec *spec, const RepairOptions *options, json_t *result, Patch *out_winner, Error *err);

/* Makes 'result' that of a repair which could not be done. */
void repair_give_up(json_t *result, const Error *cause);
/* Gives 'result' an outcome, and no candidates. */
void repair_set_outcome(json_t *result, const char *outcome, const char *reason);
/* Ranks the candidates, and gives 'result' them and their outcome. */
int repair_conclude(Candidates *candidates, const Failure *failure, json_t *result, Patch *out_winner, Error *err);

/* Fetches what the spec of job_repair() names. Gives the project with its recipe resolved, which the caller owns also
 * after a failure, the default branch's tip, and the commit to test. */
int repair_locate(Repo *repo, const Job *job, const char *prefix, Project **ret_project, ObjectId *ret_trusted,
                  ObjectId *ret_commit, Error *err);

/* These keep a commit, or those of a result's candidates, for as long as the incident. */
int repair_pin(Repo *repo, int64_t incident, const ObjectId *commit, Error *err);
int repair_pin_candidates(Repo *repo, int64_t incident, const json_t *result, Error *err);
