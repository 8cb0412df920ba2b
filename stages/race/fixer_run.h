/* One entrant's turn in a race, alone or on top of another turn's patch: fix, collect, judge. */
#pragma once

#include "stages/race/fixer_plan.h"
#include "stages/race/race.h"

typedef struct FixerRun {
    const PlannedFixer *planned;
    const struct FixerRun *below; /* The turn on whose foothold it works, or NULL. */
    Candidate candidate;          /* Its patch includes that of the turn below, as do its doubts. */
    Candidate partial;            /* Zeroed, unless the patch also passed without some files. */
    FlagSet flag_set;             /* Those that the patch has by its nature. */
    bool only_formats;
    Strings formatted;       /* Sorted: the files that only formatters changed. */
    bool listed;             /* A chain is a candidate only once it has a patch that no earlier turn had. */
    PartialFix *partial_fix; /* Set by fixer_run_settle() if its patch changed the failure. */
} FixerRun;

/* What the turns that run together share. None of it changes meanwhile. */
typedef struct Round {
    const RaceSpec *spec;
    uint64_t race_start_usec;
    const json_t *earlier; /* The candidates that have ended. */
    FixerRun *const *ended;
    size_t ended_count;
    _Atomic bool *verifying; /* Whether the stage has been announced. */
} Round;

/* The entrant and the turn below must outlive the result. */
FixerRun *fixer_run_new(const PlannedFixer *planned, const FixerRun *below, int64_t round);
void fixer_run_free(FixerRun *run);

/* Asks the fixer, which makes no sandbox. Only for the thread that owns the workspace's repository. */
bool fixer_run_applies(const RaceSpec *spec, const PlannedFixer *planned, const FixerRun *below);
/* The foothold below must be open. Safe from several threads. */
void fixer_run_work(FixerRun *run, const Round *heat);
/* Looks for its foothold, once it has run. Only for the thread that owns the workspace's repository. */
void fixer_run_settle(FixerRun *run, const RaceSpec *spec);
