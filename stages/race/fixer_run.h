/* One fixer's run in a race, alone or on top of another run's patch: fix, collect, judge. */
#pragma once

#include "stages/guard/proposal.h"
#include "stages/prepare/workspace.h"
#include "stages/race/fixer_plan.h"
#include "stages/race/race.h"

/* One failure may hide another. This is the failing commit plus a patch that gets past the first, for others to work
 * on. */
typedef struct PartialFix {
    Workspace workspace; /* Derived from the race's. It has sandboxes from partial_fix_open() to workspace_close(). */
    Failure failure;     /* Owns only its excerpt. */
    const Trial *trial;  /* That of the patch. */
    Trials *trials;
} PartialFix;

typedef struct FixerRun {
    const PlannedFixer *planned;
    const struct FixerRun *below; /* The run on whose partial fix it works, or NULL. */
    Candidate candidate;          /* Its patch includes that of the run below, as do its flags. */
    Candidate partial;            /* Zeroed, unless the patch also passed without some files. */
    FlagSet raised;               /* Those that the patch has by its nature. */
    bool only_formats;
    Strings formatted;       /* Sorted: the files that only formatters changed. */
    bool listed;             /* A chain is a candidate only once it has a patch that no earlier run had. */
    Proposal put_off;        /* One that still failed a quick run, until fixer_run_prove(). */
    PartialFix *partial_fix; /* Set by fixer_run_settle() if its patch changed the failure. */
} FixerRun;

/* What the runs that work side by side share: those of a round, or of one link of its chains.  */
typedef struct FixerBatch {
    const RaceSpec *spec;
    uint64_t race_start_usec;
    const json_t *earlier; /* The candidates that have ended. */
    FixerRun *const *ended;
    size_t ended_count;
    _Atomic bool *verifying; /* Whether the stage has been announced. */
} FixerBatch;

/* The planned fixer and the run below must outlive the result. */
FixerRun *fixer_run_new(const PlannedFixer *planned, const FixerRun *below, int64_t round);
/* One that has ended with this patch, and is not listed. It has a partial fix unless the patch cannot be tried. */
FixerRun *fixer_run_of_start(const Candidate *start, const RaceSpec *spec);
void fixer_run_free(FixerRun *run);

/* Asks the fixer, which makes no sandbox. Only for the thread that owns the workspace's repository. */
bool fixer_run_applies(const RaceSpec *spec, const PlannedFixer *planned, const FixerRun *below);
/* The partial fix below must be open. Safe from several threads. */
void fixer_run_work(FixerRun *run, const FixerBatch *batch);
/* Judges its patch in full, if that was put off and is needed; else it stays failed. Safe from several threads. */
void fixer_run_prove(FixerRun *run, const FixerBatch *batch, bool is_needed);
/* Once it has run, finds out whether its patch is a partial fix. Only for the thread that owns the workspace's
 * repository. */
void fixer_run_settle(FixerRun *run, const RaceSpec *spec);
/* Makes it ready for the fixer, unless it is. That runs `setup` again if the patch changes its inputs. */
int partial_fix_open(PartialFix *fix, const Workspace *parent, const Fixer *fixer, Error *err);
