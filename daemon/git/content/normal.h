/* Patches between their two forms: as git stores files, and as a work tree has them (content.h). */
#pragma once

#include "git/content/content.h"

/* A work tree of 'base' in which something ran. */
typedef struct WorkTree {
    PatchReader read;
    void *userdata;
    const Strings *harmless; /* Sorted: files that any run changes. May be NULL. */
} WorkTree;

/* Removes from its sorted 'paths' those that no patch can hold: all that is in a submodule, and the ".git" of one in a
 * raw base. If a file that a submodule tracks has changed, *ret_refusal, which the caller frees, says so. */
int normal_sift(Repo *repo, const ContentSource *source, const ObjectId *base, const WorkTree *work, Strings *paths,
                char **ret_refusal, Error *err);

/* Takes a patch whose 'before' is from 'base' and whose 'after' was read from a work tree, and makes it what `git add`
 * would store; for a raw base, what git would then check out. Files that did not change drop out. So do those that
 * cannot be committed, and *ret_refusal, which the caller frees, then says why. */
int normal_patch(Repo *repo, const ContentSource *source, const ObjectId *base, Patch *patch, char **ret_refusal,
                 Error *err);

/* Goes on to apply the checkout's local rules (attributes.h) to such a patch. */
int normal_patch_local(Repo *repo, const ObjectId *base, Patch *patch, Error *err);

/* Fills the empty 'out' with the patch as git would store its files, which differs only if 'base' is raw. -EINVAL if it
 * has an LFS or git-crypt file then. */
int normal_patch_from_raw(Repo *repo, const ObjectId *base, const Patch *patch, Patch *out, Error *err);

/* Like patch_between(), with both sides as a work tree has them. */
int normal_patch_for_checkout(Repo *repo, const ContentSource *source, const ObjectId *base, const ObjectId *head,
                              Patch *ret_patch, Error *err);

/* Sets *ret_refusal, which the caller frees, if the patch has plain content where 'base' wants it encrypted or in LFS.
 */
int normal_refusal(Repo *repo, const ObjectId *base, const Patch *patch, char **ret_refusal, Error *err);

/* For comparing the commit 'stored' with a raw one, these two take out what only the checking out changed. The first
 * removes the sorted paths that are filtered or in a submodule there. The second converts the side that is from it. */
int normal_drop_brought(Repo *repo, const ObjectId *stored, const ObjectId *raw, Strings *paths, Error *err);
int normal_side_check_out(Repo *repo, const ObjectId *stored, const ObjectId *raw, bool is_after, Patch *patch,
                          Error *err);

/* Whether the file is only an LFS pointer, or encrypted by git-crypt. */
bool normal_is_stand_in(const Entry *file);
