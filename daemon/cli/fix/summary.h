/* The result of `darn fix`, for a person. */
#pragma once

#include "base/json.h"

/* The candidate that won, or NULL. */
const json_t *fix_winner(const json_t *result);

/* Prints the document of --json as text, on standard output. */
void fix_summary_print(const json_t *result);

/* Whether there was a winner, but the checkout changed, and its proof for --apply did not hold. */
bool fix_is_withdrawn(const json_t *result);
