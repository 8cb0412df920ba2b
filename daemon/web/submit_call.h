/* {"files": patch_to_json(), "title"?, and "id" or else "project", "ref"? and "base"}. It is answered as
 * cli/sandbox_submit.h describes. Inside a transaction. */
#pragma once

#include "web/calls.h"

int call_submit(Call *call, Error *err);
