/* An incident's second half. Before each stage comes a gate, which compares the candidate with upstream, and then
 * the permit. */
#pragma once

#include "incident/core/engine.h"

/* For an incident that is promoting or waiting, and has nothing to undo. */
void promotion_plan(IncidentTxn *txn);

/* Ends the incident between stages. What it has passed stays: a person may have built on it. */
void promotion_end(IncidentTxn *txn, IncidentState state, const char *reason);
