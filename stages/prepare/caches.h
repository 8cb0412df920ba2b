/* Packages that a checkout's tools keep outside it, as config/caches.json lists them.
 *
 * An entry applies if the project has a file that matches its "manifests", one of its "folders" (or the "part" of it)
 * exists, and its "variable" is not set already. The folder is then shown read-only, and the variable set to "value",
 * with the folder for "{}": "always", only when "offline" (the tool would want to add to it), or "never". One that is
 * not brought is noted as left out. */
#pragma once

#include "stages/prepare/prepare.h"

/* Adds them to the policy of a checkout's workspace, before it has a sandbox. */
int caches_offer(Workspace *workspace, Error *err);
