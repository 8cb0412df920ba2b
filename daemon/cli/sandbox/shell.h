/* What `darn shell` shares with other users of darnd's exports. */
#pragma once

#include "base/json.h"

/* The variables under which the exported commit's check failed. The caller owns the object. */
json_t *shell_environment(const json_t *export);
