/* The result of `darn fix`, for a person. */
#pragma once

#include "base/json.h"

typedef enum FixOutcome {
    FIX_UNFIXED,
    FIX_GREEN,
    FIX_FIXED,
    FIX_NEEDS_REVIEW,
    FIX_PARTIAL,
    FIX_FLAKY,
    FIX_INFRA
} FixOutcome;

/* It borrows from the document of --json. Absent text reads as "". */
typedef struct FixView {
    FixOutcome outcome;
    const char *reason, *log, *directory, *patch_file, *apply_command;
    bool applied, managed, moved, proved, staged;
    const json_t *candidates, *cost;
    const json_t *winner; /* The candidate that won, or NULL. */
    bool withdrawn;       /* There was a winner, but the checkout changed, and its proof for --apply did not hold. */
} FixView;

FixView fix_view_read(const json_t *result);

/* Prints the document as text, on standard output. */
void fix_summary_print(const json_t *result);
/* Prints only its "left_out" (stages/prepare/left_out.h), which the result of `darn try` has too. */
void left_out_print(const json_t *result);
