/* Whether a change to a manifest or a lockfile bears on which packages are installed. */
#pragma once

#include "git/patch.h"

typedef enum OwnVersion { OWN_VERSION_IGNORED, OWN_VERSION_COUNTS } OwnVersion;

/* False only if all that differs is known to be something else, such as line ends, scripts and the settings of tools.
 * Lockfiles repeat the project's own version, which installs nothing. */
bool requirements_differ(const PatchFile *file, OwnVersion own_version);
