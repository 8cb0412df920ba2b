/* Undoing an incident's stages, latest first, and what follows. */
#pragma once

#include "incident/core/engine.h"

/* Marks the incident for it. The reason stays with it to the end. */
void unwind_begin(IncidentTxn *txn, Unwind why, const char *reason);

/* Undoes a step whose job was lost, or takes the unwinding one step further. False if there is nothing to undo. */
bool unwind_plan(IncidentTxn *txn);
