/* A restored database does not know what darn did after the backup. The database that it replaces tells that, if it is
 * sound and grew from the same one. A target is in doubt if it shows a change there, or if a stage was being
 * entered; without it all are.
 *
 *   An incident that was entering or undoing a stage there ends `needs-human`, and nothing of it is undone.
 *   Its steps get a 'doubt'. One of a type that cannot see what is live reports that in place of its first undo.
 *   If any target is in doubt, so is every open incident: it loses its approvals, and needs one for each stage. */
#pragma once

#include "store/db.h"

/* Does that in one transaction. 'replaced' is open to read, or NULL if there is none that is sound, and 'taken_usec' is
 * the backup's time. Adds "incidents" (how many), "later_known" (the replaced database could tell), "doubted_targets"
 * and "needs_human" (ids) to 'summary'. */
int restored_settle(Db *db, Db *replaced, uint64_t taken_usec, json_t *summary, Error *err);
