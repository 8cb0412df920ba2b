/* File events for a tree that darn has met before: its own echo, or files that someone saved over its fix. */
#pragma once

#include "incident/core/engine.h"

/* Stores a job's "own-tree" event (stages/promote/worktree/watched.h). */
void saves_note_own(IncidentTxn *txn, const json_t *event);
/* Whether darn itself left the files like this. */
bool saves_is_own(Db *db, const Signal *signal);

/* If the signal's tree has an incident whose fix has since been lost, lets a new one take that tree. */
void saves_make_way(Db *db, const Signal *signal);

/* Whether darn has twice written a fix for this incident's tree to the target, and lost it. A third would be a loop. */
bool saves_keep_overwriting(const IncidentTxn *txn, const char *target);
