/* A patch that a person or an agent handed in. Nothing about it is believed: it is judged as a fixer's is. */
#pragma once

#include "stages/guard/candidate.h"
#include "stages/verify/trial.h"

/* The source of an incident that a submission opened. It stands for a change that is wanted, not for a failure. */
#define SUBMITTED_SOURCE "submit"
/* In the name of a submitted candidate, AUTHOR@ID, and of no fixer. */
#define SUBMITTED_MARK "@"

static inline bool name_is_submitted(const char *candidate) {
    return strstr(candidate, SUBMITTED_MARK);
}

/* 'submission' is {"name", "title", "profile", "files": patch_to_json()}. It is merged three-way onto the failing
 * state's commit, whose check may have passed, and is then kept whole. 'rejected' and 'last_green' may be NULL. Release
 * the candidate also after a failure. */
int submitted_judge(const FailingState *failing, const json_t *submission, const json_t *rejected,
                    const char *last_green, Candidate *ret_candidate, Error *err);
