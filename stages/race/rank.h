/* The order in which passing candidates get their turn. */
#pragma once

#include "stages/guard/candidate.h"

/* Sets 'agreement' and 'rank': unflagged first and partial last, then more agreement, fewer changed lines, and the
 * array's order. Returns the best, or NULL if none passed. */
const Candidate *rank_candidates(Candidate *candidates, size_t count);
