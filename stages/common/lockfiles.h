/* The lockfiles that darn knows: config/lockfiles.json. Each has some of these keys:
 *   "files"      the lockfile's names, as patterns between spaces; absent for a tool that has none
 *   "manifests"  the files that it follows, in its own folder and below
 *   "installs"   patterns for the folder that holds its packages, as "NAME" or as "NAME/something in it"
 *   "layout"     its entry in config/lockfile-layouts.json; absent if it is not text
 *   "ecosystem"  its entry in config/ecosystems.json
 *   "renew"      a script that brings it into step with its manifests, and exits 127 if the tool is missing
 *   "always"     the tool needs it, so it is written even if it was never committed */
#pragma once

#include "git/patch.h"
#include "stages/common/presets.h"

const json_t *lockfile_kinds(void);
/* The row of a lockfile, or NULL if the path names none. */
const json_t *lockfile_kind(const char *path);

/* Whether a row names the file among its "manifests". */
bool lockfile_kind_reads(const json_t *kind, const char *path);
/* Whether 'path' is the lockfile itself, or a manifest that it may follow. */
bool lockfile_covers(const char *lockfile, const char *path);
/* Appends the commit's lockfiles that cover a manifest, from the nearest folder that has any. */
int lockfiles_above(Repo *repo, const ObjectId *commit, const char *path, Strings *out, Error *err);

/* Why a change to a lockfile is more than other releases from the registries that it had, to follow "it": "points
 * 'till' at ...". NULL if it is not, or if the file is no lockfile. The caller frees it. */
char *lockfile_objection(const PatchFile *file);
