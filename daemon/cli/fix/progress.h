/* Shows a repair's events on standard error: rows that are redrawn on a terminal, and plain lines elsewhere. */
#pragma once

#include "cli/job.h"

typedef struct ProgressRow {
    char *name, *state, *detail;
    uint64_t start_usec, end_usec;
} ProgressRow;

/* Starts zeroed. */
typedef struct Progress {
    bool live, verbose;
    ProgressRow step;  /* Before the race. */
    ProgressRow *rows; /* One per candidate. */
    size_t count;
    size_t drawn; /* Lines on the screen that the next drawing replaces. */
    unsigned ticks;
    Buffer setup_log;
    json_t *cost; /* {"tokens", "micros", "turns"} that models have used. */
} Progress;

/* With 'verbose', the output of every command is shown too. */
JobWatcher progress_start(Progress *progress, bool verbose);
/* Takes the redrawn rows off the screen. */
void progress_erase(Progress *progress);
void progress_release(Progress *progress);
