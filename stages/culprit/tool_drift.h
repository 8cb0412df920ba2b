/* A compiler or a linter that complains of files which nobody has touched for months has most likely changed itself. */
#pragma once

#include "stages/verify/reproduce.h"

/* If that is so, appends {"ecosystem": "tool", "name", "from": "as of DATE", "to"} for the tool that failed. It then
 * costs one fork. Unless a culprit was searched for in vain, the months must lie before the commit. */
void tool_drift_find(const Failure *failure, bool searched, json_t *out);
