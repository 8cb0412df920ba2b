/* From a plan to the steps that carry it out: files go, then emptied folders, then folders come, then files. */
#pragma once

#include "git/patch.h"
#include "stages/promote/worktree/journal.h"

/* Whether nothing would be left of the folder once the plan is written. */
bool steps_empty_folder(int top_fd, const Patch *plan, const char *folder);

/* Appends the steps, with the permissions and owners that the files have and will get. WRITER_MOVED, naming the files,
 * if they are not the plan's 'before'. */
int steps_build(int top_fd, const Patch *plan, Journal *journal, Error *err);

/* Fills in the permissions and owner of what is at 'path'. */
int version_inspect(int top_fd, const char *path, Version *version);

/* The permissions of a file that had 'permissions' as 'from', and becomes 'to'. */
mode_t permissions_for(mode_t permissions, EntryMode from, EntryMode to);
