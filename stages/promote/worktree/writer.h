/* The one way darn changes a person's files. It follows no link, and never touches git's index. */
#pragma once

#include "git/patch.h"

#define WRITER_MOVED (-ESTALE)

/* patch_merge() onto the files in 'directory'. */
int writer_plan(const char *directory, const Patch *patch, Patch *ret_plan, Error *err);

/* Records the plan durably in the new folder 'journal', then writes it. WRITER_MOVED if a file is no longer the plan's
 * 'before'. A failure puts back what was written; after a crash, writer_undo() does. A file that another program has
 * open for writing counts as changed. Files keep their owners and permissions, and new ones take after their folder.
 * Folders that the plan empties are removed. */
int writer_apply(const char *directory, const Patch *plan, const char *journal, Error *err);

/* Puts back, byte for byte and with their permissions, the files that the journal's apply wrote, however far it got,
 * and removes the folders that it made. Safe to repeat; no journal means nothing was written. If a person has changed
 * one of those files since, their change stays and the result is WRITER_MOVED, naming the files; after a
 * finished apply nothing is then put back. */
int writer_undo(const char *journal, Error *err);

/* Returns 1 if some of what the journal's apply wrote has yet to be put back. */
int writer_is_in_effect(const char *journal, Error *err);
