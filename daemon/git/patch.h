/* A patch is whole files, before and after, so nothing is parsed and nothing is fuzzy. Diff text is only output. */
#pragma once

#include "base/json.h"
#include "git/repo.h"

#define PATCH_CONFLICT (-EDOM)

/* Each side is absent, a file, an executable or a link. A rename is a removal and an addition. */
typedef struct PatchFile {
    char *path;
    Entry before, after;
} PatchFile;

/* Starts zeroed. Sorted by path; no file has equal sides. */
typedef struct Patch {
    PatchFile *files;
    size_t count;
} Patch;

/* Takes both entries' content and leaves them absent. Equal sides add nothing. */
void patch_add(Patch *patch, const char *path, Entry *before, Entry *after);
void patch_release(Patch *patch);

int patch_between(Repo *repo, const ObjectId *base, const ObjectId *head, Patch *ret_patch, Error *err);

/* Commits the patch on 'base', durably and as darn itself, whatever identity the host has. PATCH_CONFLICT unless every
 * 'before' is what 'base' has. */
int patch_commit(Repo *repo, const ObjectId *base, const Patch *patch, const char *message, ObjectId *ret_commit,
                 Error *err);

/* Three-way: gives the patch that makes the same change to the files that 'read' returns. Files that already have the
 * change drop out. Where a file was saved with other line ends than the patch's 'before', the result keeps them.
 * PATCH_CONFLICT, naming the files, if any does not merge cleanly, or a file and a folder would collide. */
typedef int (*PatchReader)(void *userdata, const char *path, Entry *ret_entry, Error *err);
int patch_merge(const Patch *patch, PatchReader read, void *userdata, Patch *ret_patch, Error *err);
/* patch_merge() onto a commit. */
int patch_rebase(Repo *repo, const Patch *patch, const ObjectId *onto, Patch *ret_patch, Error *err);

typedef struct PatchSummary {
    /* SHA-256, in hex, of the paths, modes and changed lines, without context or line numbers: it survives a rebase
     * that leaves the changed lines the same. */
    char digest[65];
    size_t added, removed; /* Lines. */
} PatchSummary;

int patch_summarize(const Patch *patch, PatchSummary *ret_summary, Error *err);

/* Appends a diff that `git apply` accepts. Binary files are named, and not included. */
int patch_format(const Patch *patch, Buffer *out, Error *err);
/* The same test as git's: a NUL among the first 8000 bytes. */
bool entry_is_binary(const Entry *entry);

/* Without loss. Reading checks paths and modes: it refuses a path that is not clean or that names ".git". */
json_t *patch_to_json(const Patch *patch);
int patch_from_json(const json_t *value, Patch *ret_patch, Error *err);

/* The patch's file at 'path', or NULL. */
const PatchFile *patch_find(const Patch *patch, const char *path);
/* Whether the patch has a file below the folder. */
bool patch_reaches_into(const Patch *patch, const char *folder);

/* Commits the merge of a pull into its base, as CI makes it to test it, with 'head' as the first parent. The same two
 * commits always give the same one, which is 'head' itself if that contains 'base'. PATCH_CONFLICT if they do not merge
 * cleanly. */
int trial_merge(Repo *repo, const ObjectId *head, const ObjectId *base, ObjectId *ret_commit, Error *err);
