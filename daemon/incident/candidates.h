/* The candidates of an incident's last race, as rows without their patch. The caller owns each result. */
#pragma once

#include "incident/engine.h"

/* Stores a repair job's candidates. */
void candidates_store(Turn *turn, const json_t *result);

/* NULL if there is none. */
json_t *candidate_current(const Turn *turn);
json_t *candidate_named(const Turn *turn, const char *fixer);
/* The best that passed, has not had its turn and was never rejected. */
json_t *candidate_best(const Turn *turn);

bool candidate_was_rejected(const Turn *turn, const json_t *candidate);
/* The digests of the project's rejected patches, for a job to refuse. */
json_t *candidates_rejected(const Turn *turn);
/* Ends the current candidate's turn, and that of any with the same patch. Its approvals become void. */
void candidate_spend(Turn *turn, const char *reason);
/* Replaces the current candidate with a gate job's verified rebase of it. */
void candidate_rebase(Turn *turn, const json_t *rebased);

/* "changes-tests, executable", or "". */
char *candidate_flags(const json_t *candidate);
