/* Searches a line of first parents for the commit at which the checks began to fail. */
#pragma once

#include "stages/culprit/bisect_probe.h"

/* Starts as {.probes = ..., .repo = ...}, which it borrows. */
typedef struct Bisect {
    Probes *probes;
    Repo *repo;
    History line;    /* From a failing commit back. */
    double *chances; /* That each commit is the culprit, in no unit. */
    size_t anchor;   /* The commit that should pass; 0 if nothing is known. */
    size_t hint;     /* The commit that the failure points at; SIZE_MAX for none. */
} Bisect;

/* Reads the line from 'tip' back to the first commit that 'trusted' contains, at most 1,024 commits. If 'trusted' is
 * NULL or 'beyond' is set, it goes at least 256 commits back. Release it also after a failure. */
int bisect_open(Bisect *bisect, const ObjectId *tip, const ObjectId *trusted, bool beyond, Error *err);
void bisect_release(Bisect *bisect);

/* Each looks for a commit that passes: the first at the hint and the anchor, the second in strides over the line. */
int bisect_confirm(Bisect *bisect, Error *err);
int bisect_gallop(Bisect *bisect, Error *err);

/* The newest commit that is known to pass, or NULL. */
const HistoryCommit *bisect_green(const Bisect *bisect);

typedef enum BisectGoal {
    BISECT_ANY_FAILURE,
    BISECT_SAME_FAILURE, /* A commit that fails in another way counts as good. */
} BisectGoal;

/* Once a commit passes: finds a bad commit whose parent is good. In a merge it goes on into the merged side, if that
 * is bad by itself. */
int bisect_narrow(Bisect *bisect, BisectGoal goal, HistoryCommit *ret_commit, Error *err);
