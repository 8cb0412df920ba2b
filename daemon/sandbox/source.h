/* The snapshots that named sandboxes were made from. Each is a repository in a folder of the caller's, which the labels
 * of the sandbox and of its forks name. A folder is locked while it is filled or read, and a sweep removes those that
 * are neither locked nor named, so no crash or expiry leaves one for long.
 *
 * The label is "source": {"directory" and "directory_bytes" (the checkout's top), "prefix_bytes", "repository_bytes",
 * "commit" (the snapshot), "head" (the checkout's at that time, or null)}.
 * The top is "" for a source that darnd exported. */
#pragma once

#include "sandbox/client.h"

/* The label of a sandbox as sandbox_describe() gives it, or NULL. */
const json_t *source_of(const json_t *sandbox);
/* One of the label's paths. The caller frees it. */
char *source_path(const json_t *source, const char *key);

/* Whether the folder is one of 'folders', an array, or below one, once links are resolved. */
bool source_is_within(const char *folder, const json_t *folders);

/* Sets one of a sandbox's labels, and takes the reference to 'value'. */
int source_label_set(SandboxClient *client, const char *name, const char *key, json_t *value, Error *err);

/* Makes an empty folder, which stays while *ret_lock_fd is open. *ret_path, which the caller frees, is the
 * place in it for the repository. */
int source_folder_create(const char *state, char **ret_path, int *ret_lock_fd, Error *err);
/* Keeps the folder of that repository while *ret_lock_fd is open. */
int source_folder_hold(const char *path, int *ret_lock_fd, Error *err);

/* Removes the folders that no sandbox needs. A failure leaves them for the next sweep. */
void source_sweep(SandboxClient *client, const char *state);
