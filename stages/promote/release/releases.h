/* A folder that holds `releases/` and the link `current`. Links are their text; "" is no link. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "git/repo.h"
#include "stages/promote/stage.h"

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

/* Removing releases. Only what the export and the build wrote is darn's to remove, so each release has an inventory in
 * the state directory. 'path' and links are those of stages/promote/release/releases.h. */

/* Takes the inventory of a release that is built, and not yet live. */
int retire_record(const char *state, const char *path, const char *link, Error *err);

/* Appends the links of the releases that have an inventory. */
void retire_list(const char *state, const char *path, Strings *out_links);

/* Removes a release that was rolled back. One that was live, and in which someone has added or changed anything, stays
 * whole, which is -ENOTEMPTY. Safe to repeat. */
int retire_withdrawn(const char *state, const char *path, const char *link, bool was_live, Error *err);

/* Removes darn's files from its releases beyond the newest 'keep', but from none that 'spared' links to. Whatever else
 * is in one stays where it is. */
int retire_oldest(const char *state, const char *path, size_t keep, const Strings *spared, Error *err);

/* Whether retire_oldest() has been at this folder, which is then no release any more. */
bool retire_has_begun(const char *folder);

/* A `release` stage's `shared` paths: each lives in PATH/shared/, and every release has a link to it. Nothing there is
 * ever removed or replaced. */

/* Checks the option. */
int shared_check(const json_t *paths, Error *err);

/* Fails the stage if the patch changes a shared path, where the release would not be what was verified. */
int shared_refuse_patch(const StageRun *run, StageResult *result, Error *err);

/* Makes the links in the new export 'folder'. What PATH/shared/ lacks is moved there from the live release, which gets
 * a link in the same step; or else from the export; or else it starts empty. */
int shared_link(const char *path, const json_t *paths, const char *folder, Error *err);

/* A list of what is in a folder, by content, from which to tell later what has been added or changed. It is a sorted
 * Strings. No call follows a link, and each reads every file. */

/* Times of an inode's last change, which nobody can set, in microseconds since 1970. Both ends count. */
typedef struct ChangePeriod {
    uint64_t from_usec, to_usec;
} ChangePeriod;

#define PERIOD_ANY ((ChangePeriod){0, UINT64_MAX})

/* Lists the folders, files and links below 'folder' that last changed in the period, and the folders that hold them. */
int inventory_take(const char *folder, ChangePeriod period, Strings *out, Error *err);

/* Counts what is in the folder and not in the inventory. With 'remove', it removes all the rest, but not the folder
 * itself. Python's bytecode counts as listed, since Python leaves it wherever it runs. */
int inventory_compare(const char *folder, const Strings *inventory, bool remove, size_t *ret_foreign, Error *err);

int inventory_save(const char *file, const Strings *inventory, Error *err);
/* -ENOENT if there is none. */
int inventory_load(const char *file, Strings *out, Error *err);
