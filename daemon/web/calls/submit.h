/* {"files": patch_to_json(), "title"?, and "id" or else "project", "ref"? and "base"}. It is answered as
 * cli/sandbox/submit.h describes. Inside a transaction. */
#pragma once

#include "web/calls/calls.h"

int call_submit(Call *call, Error *err);
