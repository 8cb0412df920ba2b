/* Host folders and files that a caller lends to a sandbox.
 *
 * The caller's descriptor belongs to another mount namespace, where the service cannot mount, and would not outlive
 * the service. So it only proves which path is meant. That path is opened again at each start, with the caller's ids
 * and through no link, and the sandbox reads below it with no more than the caller's rights. */
#pragma once

#include "sandbox/service/host.h"

/* Checks what the peer of 'connection_fd' asks for: 'list' is the request's "expose", and 'fds' has one descriptor for
 * each item, which stay the caller's. The caller owns *ret_records: plain JSON, to store and to share with forks. */
int expose_admit(const Host *host, int connection_fd, const json_t *list, const int *fds, json_t **ret_records,
                 Error *err);

/* Whether the record's place is one of those for images. */
bool expose_is_image(const json_t *record);

/* Opens the record's source in the thread's mount namespace. Returns the descriptor or a negative errno. */
int expose_open(const json_t *record);

/* Prepares what the sandbox sees of 'source_fd', in a new folder 'scratch'. A folder gets mount points for those of
 * the absolute 'folders' and 'files' that lie inside it, and lacks the 'secrets', which may be NULL. The caller
 * attaches and closes *ret_tree_fd. */
int expose_prepare(const Host *host, const Strings *secrets, const json_t *record, int source_fd, const char *scratch,
                   const Strings *folders, const Strings *files, int *ret_tree_fd, Error *err);
