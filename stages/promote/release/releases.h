/* A folder that holds `releases/` and the link `current`. Links are their text; "" is no link. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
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

/* Whether a release's 'path' is on the volume that it belongs on. With that unmounted, the path leads to the folder
 * beneath, which takes a release just as well and serves nobody. */

/* Notes the mount point that 'path' is below now, unless a deeper one is known. It does not touch 'path', which may
 * hang, so darnd calls it when it starts. */
void volume_remember(const char *state, const char *path);

/* Fails, saying why, if 'path' is read-only, or below a mount point with nothing mounted, or has lost all of the
 * releases that darn made there, whose links are 'known'. It writes nothing there. */
int volume_check(const char *state, const char *path, const Strings *known, Error *err);

/* Once a release has passed: uses up the file with which a person overrode that check. */
void volume_settle(const char *path);
