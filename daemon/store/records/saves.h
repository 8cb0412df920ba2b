/* File events for a tree that darn has met before: its own echo, or files that someone saved over its fix. */
#pragma once

#include "store/incident.h"

/* Stores a job's "own-tree" event (stages/promote/worktree/worktree.c). */
void saves_note_own(Db *db, const Incident *incident, const json_t *event);
/* Whether darn itself left the files like this. */
bool saves_is_own(Db *db, const char *project, const char *tree);

/* If the tree has an incident whose fix has since been lost, lets a new one take that tree. 'edited' is whether
 * someone other than darn wrote the files last. */
void saves_make_way(Db *db, const char *project, const char *ref, const char *tree, bool edited);

/* Whether darn has twice written a fix for this incident's tree to the target, and lost it. A third would be a loop. */
bool saves_keep_overwriting(Db *db, const Incident *incident, const char *target);
