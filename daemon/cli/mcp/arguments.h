/* Checks a tool's arguments against the part of JSON Schema that tools.json uses. */
#pragma once

#include "base/json.h"

/* -EINVAL with a message that names the argument. Otherwise it drops those that are null, which models send for "none",
 * and fills in the defaults. Lengths are in bytes. No string may hold NUL, so each is whole as a C string. */
int arguments_check(const json_t *schema, json_t *arguments, Error *err);
