/* One run of one check, and the verdict on it: from its status, its reports and the known failures. */
#pragma once

#include "stages/fork.h"
#include "stages/verify.h"

/* A verification under way. 'verification' starts as passed, and the evidence zeroed. */
typedef struct Examination {
    const ObjectId *commit;
    const char *part;
    bool observes;  /* Someone will look at the evidence. */
    json_t *survey; /* If set, each check that comes to its end is noted here (results/known.h), and fails nothing. */
    bool traces;    /* Git is to note its commands in GIT_TRACE_FILE. */
    Verification verification;
    Evidence evidence;
} Examination;

/* Both do nothing once the examination has failed. */
int examination_setup(Examination *examination, Fork *fork, Error *err);
int examination_check(Examination *examination, Fork *fork, const json_t *check, Error *err);
