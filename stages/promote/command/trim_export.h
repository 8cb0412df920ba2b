/* Keeps the exports of old `command` steps small. Each lies in its step's journal as "tree", where the step's commands
 * may have added, changed and removed files that its rollback command reads.
 *
 * Trimming removes what a new export of the commit would bring back. The record "trimmed" precedes that, and lists what
 * the commands had removed. It goes only once the tree is whole again, so both ways are safe to repeat after a kill. */
#pragma once

#include "stages/promote/stage.h"

/* Does nothing if there is no tree, or it is trimmed already. *ret_bytes is the disk space of what is left. */
int export_trim(const StageRun *run, const ObjectId *commit, const char *journal, uint64_t *ret_bytes, Error *err);

/* Also removes what was last changed before 'until_usec', after which the tree cannot be made whole. */
int export_drop(const char *journal, uint64_t until_usec, Error *err);

/* Makes the tree as it was before it was trimmed, but for the times of the commit's files. -ENODATA if it was dropped.
 */
int export_restore(const StageRun *run, const ObjectId *commit, const char *journal, Error *err);
