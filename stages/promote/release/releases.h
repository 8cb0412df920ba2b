/* A folder that holds `releases/` and the link `current`. Links are their text; "" is no link. */
#pragma once

#include "base/buffer.h"
#include "git/repo.h"

#define RELEASES_MOVED (-ESTALE)

/* The link for a step's release, which marks the folder as darn's. The caller frees it. */
char *releases_link_for(int64_t step, const ObjectId *commit);

/* Fails if `current` is there and is no link. The caller frees *ret_link. */
int releases_current(const char *path, char **ret_link, Error *err);

/* Changes `current` from one link to another, atomically and durably. RELEASES_MOVED, changing nothing, if it is not
 * 'from'. */
int releases_swap(const char *path, const char *from, const char *to, Error *err);

/* Removes what an interrupted swap left. */
void releases_tidy(const char *path);

/* The step that made the folder of this name in `releases/`; 0 if it is not darn's. */
int64_t releases_step_of(const char *name);

/* The folder of the state directory for what darn knows of 'path'. It may not exist yet. The caller frees it. */
char *releases_notes(const char *state, const char *path);
