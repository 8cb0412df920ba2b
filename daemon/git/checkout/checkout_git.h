/* What git knows in a checkout beyond its files: HEAD, refs, the index and settings. As for checkout.h, nothing here
 * writes to the checkout or runs its filters. */
#pragma once

#include "git/checkout/checkout.h"

/* A digest of all that a check's verdict rests on: 'snapshot', which is the checkout's, and the index. */
int checkout_digest(const Checkout *checkout, const ObjectId *snapshot, ObjectId *ret_digest, Error *err);

/* Returns 1 if the index of a managed checkout differs from HEAD. */
int checkout_has_staged(const Checkout *checkout, Error *err);

/* Writes into the existing folder 'git_dir' a ".git" like the managed checkout's: HEAD, the index, branches, remote
 * refs, tags, their objects, the ignore rules, and the settings that bear on diffs and upstreams. It holds no stash,
 * hook or credential. With 'kept_branch' (a full ref, or "") the folder has a HEAD already, which stays, as does that
 * branch, and there is no index. It leaves out the objects of the commit 'have' and its history, unless that is "". */
int checkout_export_git(const Checkout *checkout, const char *kept_branch, const char *have, const char *git_dir,
                        Error *err);
/* A text that is the same only as long as each commit has the same history and objects there; NULL for a partial
 * clone. The caller frees it. */
char *checkout_history_shape(const Checkout *checkout);

/* Appends the untracked folders, and those files which recent commits of any branch had, relative to the top. */
int checkout_untracked_folders(const Checkout *checkout, Strings *out_paths, Error *err);
int checkout_former_files(const Checkout *checkout, Strings *out_paths, Error *err);

/* A remote's address without its user, password and query; NULL if it is a command. The caller frees it. */
char *url_without_credentials(const char *url);
