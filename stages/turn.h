/* One entrant's turn in a race, alone or on top of another turn's patch: fix, collect, judge. */
#pragma once

#include "stages/lineup.h"
#include "stages/sandbox.h"

typedef struct Turn {
    const Entrant *entrant;
    const struct Turn *below; /* The turn on whose foothold it works, or NULL. */
    Candidate candidate;      /* Its patch includes that of the turn below, as do its doubts. */
    Candidate partial;        /* Zeroed, unless the patch also passed without some files. */
    Doubts doubts;            /* Those that the patch has by its nature. */
    bool only_formats;
    Strings formatted;  /* Sorted: the files that only formatters changed. */
    bool listed;        /* A chain is a candidate only once it has a patch that no earlier turn had. */
    Foothold *foothold; /* Set by turn_settle() if its patch changed the failure. */
} Turn;

/* What the turns that run together share. None of it changes meanwhile. */
typedef struct Heat {
    const RaceSpec *spec;
    uint64_t race_start_usec;
    const json_t *earlier; /* The candidates that have ended. */
    Turn *const *ended;
    size_t ended_count;
    _Atomic bool *verifying; /* Whether the stage has been announced. */
} Heat;

/* The entrant and the turn below must outlive the result. */
Turn *turn_new(const Entrant *entrant, const Turn *below, int64_t round);
void turn_free(Turn *turn);

/* Asks the fixer, which makes no sandbox. Only for the thread that owns the workspace's repository. */
bool turn_applies(const RaceSpec *spec, const Entrant *entrant, const Turn *below);
/* The foothold below must be open. Safe from several threads. */
void turn_run(Turn *turn, const Heat *heat);
/* Looks for its foothold, once it has run. Only for the thread that owns the workspace's repository. */
void turn_settle(Turn *turn, const RaceSpec *spec);
