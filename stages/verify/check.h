/* Runs a project's checks on a commit. The verdict on each comes from its status, its reports and the known failures.
 */
#pragma once

#include "stages/tools/recording.h"
#include "stages/verify/verdict.h"

/* A verification under way. 'verification' starts as passed, and the evidence zeroed. */
typedef struct CheckRun {
    const ObjectId *commit;
    const char *part;
    bool observes;  /* Someone will look at the evidence. */
    json_t *survey; /* If set, each check that comes to its end is noted here (results/known.h), and fails nothing. */
    bool traces;    /* Git is to note its commands in GIT_TRACE_FILE. */
    Recording **ret_recording; /* If set, the checks are recorded, and a failure gives its recording here. */
    Fork *ret_left;            /* If set, it gets the fork that the first round leaves. */
    /* For a quick run (quick.h): words before each check, more variables, and a time for all the checks together. */
    const Strings *focus;
    const json_t *env;
    uint64_t budget_usec;
    Verification verification;
    Evidence evidence;
} CheckRun;

void check_run_release(CheckRun *check_run);
/* Forks the workspace and moves the fork to the run's commit, with `setup` run again if its inputs changed. */
int check_run_open(CheckRun *check_run, const Workspace *workspace, Placement placement, Fork *ret_fork, Error *err);
/* Takes the fork, if it is the one in which a recorded check has failed. */
int check_run_keep_recording(const CheckRun *check_run, Fork *fork, Error *err);
/* Whether it has a root file system of its own. */
bool check_is_apart(const Project *project, const Check *check);
/* Appends the paths that differ from the spec's commit, and sets *ret_adds if one is new. Safe from threads. */
int commit_changes(const WorkspaceSpec *spec, const ObjectId *commit, Strings *out, bool *ret_adds, Error *err);

/* Both do nothing once the verification has failed. */
int check_run_setup(CheckRun *check_run, Fork *fork, Error *err);
int check_run_check(CheckRun *check_run, Fork *fork, const Check *check, Error *err);

/* Forks the workspace, moves the fork to 'commit', places that in the one way, runs `setup` again if its inputs
 * changed, and then every check; all that again for `repeat`. 'ret_evidence' may be NULL; release it also after a
 * failure. */
int checks_run(const Workspace *workspace, const ObjectId *commit, Placement placement, const char *part,
               Verification *ret_verification, Evidence *ret_evidence, Error *err);

/* The same for the workspace's own commit. The caller owns the fork that it left. */
int checks_observe(const Workspace *workspace, Verification *ret_verification, Evidence *ret_evidence, Fork *ret_left,
                   Error *err);

/* The same as usual, but traced. The caller owns *ret_recording, which stays NULL unless a check fails. A leak
 * sanitizer cannot work in a traced program, so it is turned off. */
int checks_record(const Workspace *workspace, const ObjectId *commit, const char *part, Verification *ret_verification,
                  Recording **ret_recording, Error *err);

/* Records a commit that is known to fail as 'cold' shows, in a fork of what an earlier recording left, where builds and
 * installs have little to do. It gives none unless the failure is the same there. */
int checks_record_warm(const Recording *earlier, const ObjectId *commit, const char *part, const Evidence *cold,
                       const Verification *verification, Recording **ret_recording, Error *err);

/* Runs each check once, going on after one that fails, and notes in the object 'survey' which tests failed. */
int checks_survey(const Workspace *workspace, const ObjectId *commit, const char *part, json_t *survey, Error *err);
