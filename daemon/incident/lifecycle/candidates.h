/* The candidates of an incident's last race, as rows without their patch. The caller owns each result. */
#pragma once

#include "incident/core/engine.h"

/* Stores a repair job's candidates. */
void candidates_store(IncidentTxn *txn, const json_t *result);

/* NULL if there is none. */
json_t *candidate_current(const IncidentTxn *txn);
json_t *candidate_named(const IncidentTxn *txn, const char *fixer);
/* The best that passed, has not had its turn and was never rejected. */
json_t *candidate_best(const IncidentTxn *txn);

bool candidate_was_rejected(const IncidentTxn *txn, const json_t *candidate);
/* The digests of the project's rejected patches, for a job to refuse. */
json_t *candidates_rejected(const IncidentTxn *txn);
/* Ends the current candidate's turn, and that of any with the same patch. Its approvals become void. */
void candidate_spend(IncidentTxn *txn, const char *reason);
/* Replaces the current candidate with a gate job's verified rebase of it. */
void candidate_rebase(IncidentTxn *txn, const json_t *rebased);

/* "changes-tests, executable", or "". */
char *candidate_flags(const json_t *candidate);
