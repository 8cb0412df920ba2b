/* Finds out what sandboxes can do on this host by trying each thing, with the caller's privileges. */
#pragma once

#include "base/json.h"

/* An array of {"name", "ok", "required", "detail", "remedy"}, which the caller owns. 'users' and 'mounts' say how the
 * service's own namespaces failed, or have code 0. Call it as process 1 of those, whose end clears up every trial. */
json_t *probe_run(const char *state, const char *criu, const Error *users, const Error *mounts);
