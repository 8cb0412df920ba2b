/* The state directory, and the Unix sockets in it. Socket paths may be longer than sockaddr_un allows. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define STATE_SYSTEM "/var/lib/darn"
#define STATE_DAEMON_SOCKET "darnd.sock"
/* The bytes of one request on that socket, and of one that submits a patch. */
#define STATE_REQUEST_LIMIT ((size_t) 64 << 10)
#define STATE_SUBMISSION_LIMIT ((size_t) 8 << 20)

/* The absolute state directory: 'option' if given, else $DARN_STATE, else the system's for root and for those who may
 * write there, else $XDG_STATE_HOME/darn. It may not exist yet. The caller frees it. */
char *state_directory(const char *option);

/* Listens on a non-blocking socket of 'type', replacing a stale one: hold a lock that proves it stale. */
int state_listen(const char *state, const char *name, int type, mode_t mode, int *ret_fd, Error *err);

/* Connects a blocking socket. -ECONNREFUSED means that nobody listens, whether or not the socket exists. */
int state_connect(const char *state, const char *name, int type, int *ret_fd, Error *err);

/* Makes the folder 'name' for downloads that all of the caller's projects share, and that may be deleted while darn is
 * idle. It lies in $CACHE_DIRECTORY, which the unit sets, or else in the caller's cache. The caller frees the path. */
int state_cache_folder(const char *name, char **ret_path, Error *err);

/* The folder 'name' for the caller's private files: in 'state' if that is the caller's or does not exist yet, else in
 * the caller's own state folder. It may not exist yet. NULL if there is no home. The caller frees it. */
char *state_own_folder(const char *state, const char *name);
