/* How a pull's incident follows its pull, and waits for its base branch. Call these inside a transaction. */
#pragma once

#include "forge/pull.h"
#include "incident/core/engine.h"

/* Stores what is now known of a pull in its incidents, also in one that its branch 'ref' had before it was opened.
 * Gives an incident that this has ended, or 0. */
int64_t pull_note(Engine *engine, const char *project, const Pull *pull, const char *ref);

/* For an open incident with nothing to undo. Ends it if its pull has closed, or has a newer head that no stage of its
 * own can have made. A step that is under way comes to its end first. */
bool pull_supersedes(IncidentTxn *txn);

/* Why a queued incident lets another go first, which the caller frees; or NULL. */
char *pull_awaits(const IncidentTxn *txn);

/* Adds to a repair's memory what is known of the pull's base: "base_ref", "base_failures", and "elsewhere",
 * the fingerprints of recent failures on other refs. */
void pull_recall_base(const IncidentTxn *txn, json_t *memory);
