/* Changing one path of a folder in which a person may be saving files at the same moment. */
#pragma once

#include "stages/promote/worktree/journal.h"

/* Returns 1 if the path holds exactly that entry, and 0 if not. */
int swap_holds(int top_fd, const char *path, const Entry *entry, Error *err);

/* Whether a program has the file open for writing, as far as the kernel tells us. */
bool swap_is_contested(int top_fd, const char *path);

/* 'token' names the temporary files, and must be the step's own.
 *
 * Durably turns 'from' into 'to'. WRITER_MOVED, with the person's version in place, if the path holds something else
 * or a program has it open for writing. A folder that is not empty stays, and that is no error. */
int swap_path(int top_fd, const char *token, const char *path, const Version *from, const Version *to, Error *err);

/* Clears away what a swap_path() for the step left when it was cut short, in either direction. */
int swap_recover(int top_fd, const char *token, const JournalStep *step, Error *err);
