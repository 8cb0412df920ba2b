/* An incident's second half. Before each stage comes a gate, which compares the candidate with upstream, and then
 * the permit. */
#pragma once

#include "incident/core/engine.h"
#include "store/lifecycle/steps.h"

/* Makes a candidate that passed the incident's fix, and starts its pipeline. */
void promotion_begin(IncidentTxn *txn, const StoredCandidate *fix);

/* For an incident that is promoting or waiting, and has nothing to undo. */
void promotion_plan(IncidentTxn *txn);

/* The fix has failed in the stage of this step. All of its stages are undone, and the next candidate is tried. */
void promotion_fail(IncidentTxn *txn, const Step *step, const char *detail);

/* Ends the incident between stages. What it has passed stays: a person may have built on it. */
void promotion_end(IncidentTxn *txn, IncidentEvent event, const char *reason);
