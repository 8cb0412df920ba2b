/* Sockets that systemd listens on for a service. They outlive it, so clients wait in the backlog during a restart. */
#pragma once

#include "base/error.h"

/* Gives the listening socket whose FileDescriptorName= is 'name', non-blocking, or -1 if none was passed. Ask once for
 * each name, in the process that systemd started. The caller closes it, but neither shuts it down nor unlinks it. */
int activation_take(const char *name, int *ret_fd, Error *err);

/* Likewise, for one that must be 'file' in the state directory. */
int activation_take_file(const char *name, const char *state, const char *file, int *ret_fd, Error *err);
