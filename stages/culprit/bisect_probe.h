/* Runs the checks on earlier commits, once per tree, within one budget of runs and time. */
#pragma once

#include "git/history.h"
#include "stages/reproduce.h"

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
} Probe;

/* For one thread, which it may multiply. Holds nothing to release. */
typedef struct Probes {
    const Workspace *workspace;
    const Failure *failure;
    size_t width;
    uint64_t deadline_usec;
    Probe items[PROBE_RUN_LIMIT + 1]; /* The first is the failing commit. */
    size_t runs, waiting;
} Probes;

void probes_start(Probes *probes, const Workspace *workspace, const Failure *failure, const CommitInfo *failing);
ProbeOutcome probes_outcome(const Probes *probes, const CommitInfo *commit);

/* Adds a commit to the next round, unless its tree is known or the round is full. */
void probes_queue(Probes *probes, const CommitInfo *commit);
/* Runs the round side by side. -ETIME once the budget is spent. */
int probes_run(Probes *probes, Error *err);
