/* Searches a line of first parents for the commit at which the checks began to fail. */
#pragma once

#include "git/history.h"
#include "stages/culprit/installed.h"

/* Runs the checks on earlier commits, once per tree, within one budget of runs and time. */

enum { PROBE_RUN_LIMIT = 64 };

typedef enum ProbeOutcome {
    PROBE_UNTRIED,
    PROBE_PASSED,
    PROBE_ALIKE, /* It has the repair's failure. */
    PROBE_OTHER, /* It fails in another way, or cannot be tested. */
} ProbeOutcome;

typedef struct Probe {
    CommitInfo commit;
    ProbeOutcome outcome;
    const Workspace *workspace; /* Where it runs. */
    bool untested;              /* No check ran, as `setup` or the sandbox failed. */
    bool wrong_packages;        /* It ran with today's packages, and asks for others. */
    bool quick;                 /* Its outcome is that of a quick run. */
    bool flaky;                 /* It has both passed and failed. */
} Probe;

/* For one thread; it starts others itself. Starts zeroed. */
typedef struct Probes {
    const Workspace *workspace;
    const Failure *failure;
    Installed installed;
    size_t width;
    uint64_t deadline_usec;
    Probe items[PROBE_RUN_LIMIT + 1]; /* The first is the failing commit. */
    size_t runs, waiting;
} Probes;

void probes_start(Probes *probes, const Workspace *workspace, Repo *repo, const Failure *failure,
                  const CommitInfo *failing);
void probes_release(Probes *probes);
/* NULL unless the commit's tree has run or is queued. */
const Probe *probes_find(const Probes *probes, const CommitInfo *commit);
ProbeOutcome probes_outcome(const Probes *probes, const CommitInfo *commit);

/* Adds a commit to the next round, unless its tree is known or the round is full. */
void probes_queue(Probes *probes, const CommitInfo *commit);
/* Runs the round side by side. -ETIME once the budget is spent. */
int probes_run(Probes *probes, Error *err);
/* Runs a commit that has run twice more, outside the budget. Returns 1 if it ended in the same way both times. If not,
 * it is flaky, and counts as passed if it ever did. */
int probes_repeat(Probes *probes, const CommitInfo *commit, Error *err);

/* Gives each of these commits a full run, if it has had only a quick one. -EAGAIN if that showed the failure where the
 * quick run did not, or the reverse. Either may be NULL. */
int probes_prove(Probes *probes, const Probe *first, const Probe *second, Error *err);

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
