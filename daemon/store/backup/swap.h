/* Puts a restored state in the place of the present one, wholly or not at all.
 *
 * The new state is made ready in a folder that counts for nothing. Renaming that folder decides the matter. From then
 * on each part is moved aside into the same folder and its successor is moved in, which whoever next holds the claim
 * can finish after a crash. At last the folder, which now holds the old state, gets its lasting name. */
#pragma once

#include "base/error.h"

/* The folders of the state directory that belong with the database. It ends with NULL. */
extern const char *const swap_folders[];

/* Makes an empty folder for the new database and its folders. The caller frees its path. */
int swap_prepare(const char *state, char **ret_path, Error *err);
/* Removes it again. */
void swap_abandon(const char *state);
/* Gives the folder that keeps what was replaced, which the caller frees. */
int swap_commit(const char *state, char **ret_kept, Error *err);

/* Whether a swap was decided and is not finished. */
bool swap_is_pending(const char *state);
/* Finishes it, if so. */
int swap_resume(const char *state, Error *err);
