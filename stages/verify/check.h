/* One run of one check, and the verdict on it: from its status, its reports and the known failures. */
#pragma once

#include "config/project.h"
#include "stages/prepare/fork.h"
#include "stages/verify/verify.h"

/* A verification under way. 'verification' starts as passed, and the evidence zeroed. */
typedef struct CheckRun {
    const ObjectId *commit;
    const char *part;
    bool observes;  /* Someone will look at the evidence. */
    json_t *survey; /* If set, each check that comes to its end is noted here (results/known.h), and fails nothing. */
    bool traces;    /* Git is to note its commands in GIT_TRACE_FILE. */
    Verification verification;
    Evidence evidence;
} CheckRun;

/* Both do nothing once the examination has failed. */
int check_run_setup(CheckRun *check_run, Fork *fork, Error *err);
int check_run_check(CheckRun *check_run, Fork *fork, const Check *check, Error *err);
