/* What a model can do. It all happens in the attempt's sandboxes, and none of it on the host. */
#pragma once

#include "stages/fixers/fixer.h"

/* [{"name", "description", "parameters"}]. The caller owns it. */
json_t *tools_describe(void);

/* Each of these appends a bounded account for the model, and returns 1 if it went well and 0 if not. Whatever the model
 * got wrong is such a result; only a failed sandbox is an error. */

/* 'call' is one of a Completion's. */
int tool_call(Attempt *attempt, const json_t *call, Buffer *out, Error *err);
/* Verifies the fork's changes in a fresh fork, as the judge will. */
int tool_check(Attempt *attempt, Buffer *out, Error *err);
